# Calls a webhook when a run fails or a version is staged. To install it: python infra/notify.py URL
name: Tell the team about Tokenloom's runs
trigger:
  type: event
  posture: Reactive
  match: {prefect.resource.id: tokenloom.domain.*}
  expect: [tokenloom.run.failed, tokenloom.version.staged]
  for_each: [prefect.resource.id]
  threshold: 1
  within: 0
actions:
  - type: call-webhook
    block_document_id: null  # the script fills in that of the Webhook block
    # Slack, Mattermost and Google Chat show `text`.
    payload: >-
      {% set it = event.payload %}
      {% if event.event == "tokenloom.run.failed" %}
      {% set text = "A " ~ it.kind ~ " of " ~ it.domain ~ " failed. See: tokenloom status " ~ it.domain %}
      {% else %}
      {% set text = it.ref ~ " passed its gates, and is staged. See: tokenloom show " ~ it.ref %}
      {% endif %}
      {"text": {{ text | tojson }}, "event": {{ event.event | tojson }}, "details": {{ it | tojson }}}
