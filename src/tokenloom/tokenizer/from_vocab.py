"""Converts `vocab.txt`, or `vocab.json` with `merges.txt`. These hold no pipeline, so a transformers class gives it."""

import json
import re
from collections.abc import Mapping

from tokenloom.errors import InputError
from tokenloom.tokenizer import auto
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, CONFIG, TOKENIZER, Json
from tokenloom.tokenizer.folders import MERGES, VOCAB, WORDPIECE


def _usual_settings(files: Mapping[str, bytes]) -> Json:
    """Settings for files that come with no class: BERT's, RoBERTa's or GPT-2's, whichever the vocabulary is."""
    if WORDPIECE in files:
        tokens = files[WORDPIECE].decode().splitlines()
        if "[UNK]" not in tokens:
            raise InputError("it has no [UNK], so it is no WordPiece vocabulary")
        has_capitals = any(re.search("[A-Z]", token) for token in tokens if not re.fullmatch(r"[\[<].+[\]>]", token))
        return {"tokenizer_class": "BertTokenizer", "do_lower_case": not has_capitals}
    vocab = json.loads(files[VOCAB])
    if any(token.endswith("</w>") for token in vocab):
        raise InputError("its tokens mark the ends of words with </w>, as CLIP's do, which is not supported")
    if not vocab.keys() >= set(BYTE_CHARACTERS):
        raise InputError("it is no byte-level BPE, and no tokenizer_config.json beside it names its class")
    return {"tokenizer_class": "RobertaTokenizer" if {"<s>", "</s>", "<mask>"} <= vocab.keys() else "GPT2Tokenizer"}


def convert(files: Mapping[str, bytes], _: str | None) -> dict[str, bytes]:
    """Adds a tokenizer.json to the files, and a class to their settings if they name none."""
    if VOCAB in files and MERGES not in files and WORDPIECE not in files:
        raise InputError(f"{VOCAB} needs its {MERGES} beside it")
    made = dict(files)
    if not auto.names_a_class(files):
        made[CONFIG] = json.dumps(_usual_settings(files) | json.loads(files.get(CONFIG, b"{}"))).encode()
    return made | {TOKENIZER: auto.tokenizer_json(made)}
