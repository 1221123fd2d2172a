# Calls a webhook when there is something to do. To install it: python infra/notify.py URL
name: Tell the team about Tokenloom's runs
trigger:
  type: event
  posture: Reactive
  match: {prefect.resource.id: tokenloom.domain.*}
  expect:
    - tokenloom.run.failed
    - tokenloom.version.recommended
    - tokenloom.version.held-back
    - tokenloom.drift.detected
    - tokenloom.sources.stale
  for_each: [prefect.resource.id]
  threshold: 1
  within: 0
actions:
  - type: call-webhook
    block_document_id: null  # the script fills in that of the Webhook block
    # Slack, Mattermost and Google Chat show `text`.
    payload: >-
      {% set about = event.payload %}
      {% if event.event == "tokenloom.run.failed" %}
      {% set text = "A " ~ about.kind ~ " of " ~ about.domain ~ " failed." %}
      {% elif event.event == "tokenloom.drift.detected" %}
      {% set text = about.ref ~ " has drifted: it needs " ~ (100 * about.drift.value) | round | int ~ "% more tokens." %}
      {% elif event.event == "tokenloom.sources.stale" %}
      {% set text = "The sources of " ~ about.domain ~ " have had nothing new since " ~ about.last_new[:10] ~ "." %}
      {% elif about.recommendation %}
      {% set text = about.domain ~ ": " ~ about.recommendation.reason %}
      {% else %}
      {% set text = about.ref ~ " is held back." %}
      {% endif %}
      {"text": {{ (text ~ " See: tokenloom status " ~ about.domain) | tojson }},
      "event": {{ event.event | tojson }}, "details": {{ about | tojson }}}
