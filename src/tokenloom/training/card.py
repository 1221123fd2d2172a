"""The model card. It depends only on the tokenizer, so that equal tokenizers are equal folders."""

from tokenloom.bundle import Bundle
from tokenloom.escapes import markdown


def card(bundle: Bundle, algorithm: str) -> str:
    kind = f"byte-level {algorithm}" if bundle.is_byte_level else algorithm
    roles = "\n".join(f"| {role} | {markdown(token)} | {bundle.vocab[token]} |" for role, token in bundle.roles.items())
    return f"""---
library_name: transformers
tags: [tokenizer, tokenloom]
---

# A {kind} tokenizer with {bundle.size:,} tokens

Made with Tokenloom. `tokenloom show` gives its corpus, recipe and measurements.

```python
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("path/to/this/folder")
```

A model needs {bundle.size:,} embedding rows for it, and must have been trained with these ids.

| Role | Token | Id |
|---|---|---|
{roles}

SHA-256 of `tokenizer.json`: `{bundle.digest}`
"""
