"""Fills Numba's cache, so that no run waits for the compiler. This small training calls every kernel."""

import tokenloom

words = " ".join(
    f"{chr(97 + number % 26)}{number:x}".translate({48 + it: 103 + it for it in range(10)}) for number in range(40_000)
)
tokenloom.train(texts=[words], algorithm="superword", vocab_size=400)
