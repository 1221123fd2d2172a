# Runs as it is: the text is the standard library of the Python that runs it.
domain: python
sources:
  - path: ${PYTHON_STDLIB}/**/*.py
    name: stdlib
    exclude: [site-packages, dist-packages, test, tests]
    on_error: skip
tokenizer:
  vocab_size: 16000
evaluate:
  baselines: [openai-community/gpt2]
