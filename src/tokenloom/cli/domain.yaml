# yaml-language-server: $schema=tokenloom.schema.json
# Run it with `tokenloom run DOMAIN.yaml`. Commented lines show a default or an example.
domain: "DOMAIN"

sources:
  - path: data/               # a file, folder or glob, relative to this file; or s3://bucket/notes/*.jsonl.gz
    # owner: customer_id      # whose document it is, so that one person's name is not learned from many of theirs
    # text: [title, body]     # optional where one field is plainly the text
    # split: paragraph        # for plain text: line, paragraph or file
    # extract: false          # reads HTML and XML as they stand
    # encoding: utf-8
    # exclude: [drafts]
    # where: ["lang = de, fr", "score >= 3"]
    # sample: 0.1
    # group_by: lang          # the field with each document's language or group
    # weight: 1               # how many times its words count
    # on_error: stop          # or skip, which keeps bad records in a rejects file

clean:                        # line ends, control characters, empty documents and duplicates are always seen to
  # near_duplicates: keep
  # min_chars: 20
  # collapse_whitespace: true
  # strip_html: true
  # fix_mojibake: true
  # redact: [email, phone]    # takes these out of the stored corpus too

tokenizer:
  algorithm: bpe              # or superword, wordpiece, unigram, char
  # pre_tokenizer: o200k      # llama.cpp needs cl100k for text with marks, and for protected terms
  vocab_size: auto
  # min_documents: 3          # a token's text must stand in so many documents, or in those of so many owners
  # balance: 0.3              # more weight for small groups
  # max_distinct_mb: 100      # bounds memory on a large corpus
  # special_tokens: ["<|user|>"]
  # chat_template: chat.jinja
  # pad_to_multiple_of: 128
  # add_tokens: [cardiomyopathy]
  # add_tokens_file: terms.txt  # one a line

# To keep every id of a model that you have, use this section in place of the one above.
# tokenizer:
#   base: openai-community/gpt2
#   mode: extend
#   new_tokens: 2000
#   continue_from: production

evaluate:
  # baselines: [openai-community/gpt2]
  # terms: terms.txt          # one a line
  # parallel: flores/devtest  # the same text in several languages
  # holdout: 0.05

gates:                        # a version that misses one is kept, and not staged
  min_gain: 0                 # the fraction of tokens that it must save against production
  # max_unk_rate: 0.001       # without it, a guard holds back a version with over 5%
  # max_shrink: 0.25          # of the corpus or a source, against production's
  # min_measured: 100

# recommend: {breaking: 0.05, append_only: 0.01}   # the gains that are worth a move
promote: manual               # or append-only, always: when a run may follow its own recommendation

# For `tokenloom serve` and `tokenloom deploy`.
# schedule: {cron: "0 3 * * 1", timezone: Europe/Berlin}

# `tokenloom monitor` measures production on live text, and stores only figures.
# monitor:
#   sources: [traffic/]
#   schedule: {cron: "0 6 * * *"}
#   max_drift: 0.1
#   max_age: 14d              # how long `sources` above may have nothing new
#   retrain: true

# `tokenloom gc --delete` then erases the text of all but the newest versions.
# retention: {keep_text: 3}
