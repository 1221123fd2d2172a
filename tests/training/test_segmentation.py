import pytest
from support import bundle_of, prose, train

from tokenloom.counting.counts import Counts
from tokenloom.tokenizer.bundle import engine_of, token_of
from tokenloom.training.segmentation import segmented


@pytest.mark.parametrize("recipe", [{}, {"pre_tokenizer": "whitespace"}, {"add_tokens": ["zqxj"]}])
def test_words_are_split_as_the_library_splits_them(recipe):
    bundle = bundle_of(train(vocab_size=500, **recipe))
    model, is_byte_level = bundle.document["model"], bundle.is_byte_level
    texts = {
        *" ".join(prose(100, seed=5)).split(),
        "zqxj",
        "zqxjs",
        "ka" * 400,
        "kaЖЖka",
        "Ж",
        "a",
        "ka,zqxj.ba",
        "ka~~ka",
        "~",
    }
    counts = Counts.of({text.encode(): 1 for text in sorted(texts)})
    found, library = segmented(model, counts, is_byte_level=is_byte_level), engine_of(model=model).model
    for index, text in enumerate(counts.strings()):
        expected = library.tokenize(token_of(text.encode()) if is_byte_level else text)
        assert found[index].tolist() == [token.id for token in expected], text
