# For teams that deploy with Prefect's own command:
#   prefect deploy --prefect-file deployments/prefect.yaml --all
# Each run reads its domain file from TOKENLOOM_DOMAINS, an absolute path that the workers can see, and
# the schedules are the ones here. `tokenloom deploy` needs neither: it takes both from the domain file.
name: tokenloom
pull: []  # the flow is installed on the workers

definitions:
  retrain: &retrain
    entrypoint: tokenloom.flows.retrain.retrain
    work_pool: {name: tokenloom}
    concurrency_limit: 1
    tags: [tokenloom]

deployments:
  - <<: *retrain
    name: python
    parameters: {domain: "{{ $TOKENLOOM_DOMAINS }}/python.yaml", store: "{{ $TOKENLOOM_STORE }}"}

  - <<: *retrain
    name: medical
    parameters: {domain: "{{ $TOKENLOOM_DOMAINS }}/medical.yaml", store: "{{ $TOKENLOOM_STORE }}"}
    schedules: [{cron: "0 3 * * 1", timezone: Europe/Berlin}]

  - <<: *retrain
    name: legal
    parameters: {domain: "{{ $TOKENLOOM_DOMAINS }}/legal.yaml", store: "{{ $TOKENLOOM_STORE }}"}
    schedules: [{cron: "0 4 1 * *", timezone: America/New_York}]
