# To adapt: a new vocabulary for a new model, retrained weekly. A person moves production.
domain: medical
sources:
  - path: s3://corpora/medical/*.jsonl.gz
    text: text
clean:
  min_chars: 20
  redact: [email, phone]
tokenizer:
  algorithm: bpe
  vocab_size: auto
evaluate:
  baselines: [openai-community/gpt2]
gates:
  min_gain: 0.005
promote: manual
schedule: {cron: "0 3 * * 1", timezone: Europe/Berlin}
tags: [medical]
