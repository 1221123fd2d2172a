# Marks a run Crashed when its worker has died: prefect automation create --from-file infra/crashed_runs.yaml
# A run sends a heartbeat every PREFECT_FLOWS_HEARTBEAT_FREQUENCY seconds, 180 by default. Keep `within` at three of them.
name: Crash Tokenloom runs that have gone silent
trigger:
  type: event
  posture: Proactive
  match: {prefect.resource.id: prefect.flow-run.*}
  match_related: {prefect.resource.id: prefect.tag.tokenloom}
  after: [prefect.flow-run.heartbeat]
  expect: [prefect.flow-run.*]
  for_each: [prefect.resource.id]
  threshold: 1
  within: 540
actions:
  - {type: change-flow-run-state, state: CRASHED, message: No heartbeat for nine minutes.}
