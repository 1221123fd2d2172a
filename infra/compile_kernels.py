"""Fills Numba's cache, so that no run waits for the compiler. These small jobs call every kernel."""

import tempfile
from pathlib import Path

import tokenloom

words = " ".join(
    f"{chr(97 + number % 26)}{number:x}".translate({48 + it: 103 + it for it in range(10)}) for number in range(40_000)
)
tokenloom.train(texts=[words], algorithm="superword", vocab_size=400)
with tempfile.TemporaryDirectory() as folder:
    (source := Path(folder, "words.txt")).write_text(words.replace("a", "\n"))
    domain = {"domain": "words", "sources": [{"path": str(source), "split": "line"}], "tokenizer": {"vocab_size": 400}}
    tokenloom.run(domain, store=f"{folder}/store", direct=True)
    tokenloom.tokenize("words", f"{folder}/ids", store=f"{folder}/store", direct=True)
