# To adapt: a model's tokenizer that gains tokens when new text needs them, and never moves an id.
# A new token has no embedding in a deployed model. So that model loads a pinned version, and moves on only
# after `tokenloom adapt-model`.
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
  max_group_regression: 0.005
promote: append-only
schedule: {cron: "0 4 1 * *", timezone: America/New_York}
tags: [legal]
