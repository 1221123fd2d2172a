"""The model card. It depends only on the tokenizer, so that equal tokenizers are equal folders."""

from tokenloom.reporting.escapes import markdown
from tokenloom.tokenizer.bundle import CARD_MARK, Bundle
from tokenloom.training.blueprint import Blueprint


def card(bundle: Bundle, blueprint: Blueprint) -> str:
    kind = f"byte-level {blueprint.algorithm}" if blueprint.is_byte_level else blueprint.algorithm
    roles = "\n".join(
        f"| {role} | {markdown(token)} | {bundle.role_id(role)} |" for role, token in bundle.roles.items()
    )
    return f"""---
library_name: transformers
tags: [tokenizer, tokenloom]
---

# A {kind} tokenizer with {bundle.size:,} tokens

{CARD_MARK} `tokenloom show` gives its corpus, recipe and measurements.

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
