# Example rules for Prometheus, on the dashboard's /metrics. They assume a scrape job named tokenloom.
groups:
  - name: tokenloom
    rules:
      - alert: TokenloomNeedsAttention
        expr: tokenloom_attention{kind!~"held_back|drift|stale"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.domain }}: {{ $labels.kind }}. See: tokenloom status {{ $labels.domain }}"
      - alert: TokenloomVersionHeldBack
        expr: tokenloom_attention{kind="held_back"} == 1
        labels: {severity: info}
        annotations:
          summary: "A guard holds the newest version of {{ $labels.domain }} back."
      - alert: TokenloomDrift
        expr: tokenloom_attention{kind="drift"} == 1
        labels: {severity: warning}
        annotations:
          summary: "Production of {{ $labels.domain }} needs more tokens than it did. See: tokenloom status {{ $labels.domain }}"
      - alert: TokenloomSourcesStale
        expr: tokenloom_attention{kind="stale"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The sources of {{ $labels.domain }} have had nothing new for longer than max_age."
      - alert: TokenloomPromotionRecommended
        expr: tokenloom_promotion_recommended == 1
        labels: {severity: info}
        annotations:
          summary: "A version of {{ $labels.domain }} is worth promoting. See: tokenloom status {{ $labels.domain }}"
      - alert: TokenloomNoSuccessForFiveWeeks
        expr: time() - tokenloom_last_success_timestamp_seconds > 35 * 86400 and tokenloom_next_run_timestamp_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.domain }} has a schedule, and no run has succeeded for five weeks."
      - alert: TokenloomUnreachable
        expr: up{job="tokenloom"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The dashboard is down, or cannot reach its store.
