# To adapt: a deployed model's tokenizer, which grows monthly and never moves an id.
domain: legal
sources:
  - path: s3://corpora/legal/statutes/
  - path: s3://corpora/legal/contracts/
    weight: 3  # few, and what the model will mostly see
tokenizer:
  base: FacebookAI/roberta-base
  mode: extend
  new_tokens: 2000
  continue_from: production
gates:
  min_gain: 0.01
  max_group_regression: 0.005
promote: append-only
schedule: {cron: "0 4 1 * *", timezone: America/New_York}
tags: [legal]
