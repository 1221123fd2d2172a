"""Real tokenizers, cut down to their first tokens. All else stays: the pipeline, the added tokens and the settings."""

import json
import shutil
from pathlib import Path

from sentencepiece import sentencepiece_model_pb2

import tokenloom

SIZE = 12_000
_FILES = ["*token*.json", "config.json", "*.jinja", "*.model"]


def _renumbered(processor, ids):
    for step in processor.get("processors", [processor]):
        for role in {"cls", "sep"} & step.keys():
            step[role][1] = ids[step[role][0]]
        for entry in step.get("special_tokens", {}).values():
            entry["ids"] = [ids[token] for token in entry["tokens"]]


def _cut_model(model, added):
    """Returns the ids of all tokens. Added ones that stood beyond the cut follow it."""
    if model["type"] == "Unigram":
        model["vocab"] = [entry for place, entry in enumerate(model["vocab"]) if place < SIZE or entry[0] in added]
        ids = {piece: place for place, (piece, _) in enumerate(model["vocab"])}
    else:
        ids = {token: token_id for token, token_id in model["vocab"].items() if token_id < SIZE}
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        model["merges"] = [pair for pair in pairs if {*pair, "".join(pair)} <= ids.keys()]
        model["vocab"] = dict(ids)
    for token in added:
        ids.setdefault(token, len(ids))
    return ids


def cut_down(source, target):
    """From a file, a folder or a Hub id, to a folder."""
    if Path(source).is_file():
        whole = target.with_suffix(".whole")
        tokenloom.Tokenizer.load(source).save(whole)
        source = whole
    elif not Path(source).is_dir():
        from huggingface_hub import snapshot_download

        source = snapshot_download(source, allow_patterns=_FILES)
    target.mkdir()
    for path in {path for pattern in _FILES for path in Path(source).glob(pattern)}:
        shutil.copyfile(path, target / path.name)

    document = json.loads((target / "tokenizer.json").read_bytes())
    document["model"].setdefault("type", "BPE" if "merges" in document["model"] else "Unigram")
    ids = _cut_model(document["model"], [token["content"] for token in document["added_tokens"]])
    for token in document["added_tokens"]:
        token["id"] = ids[token["content"]]
    _renumbered(document["post_processor"] or {}, ids)
    (target / "tokenizer.json").write_text(json.dumps(document))

    config = json.loads((target / "tokenizer_config.json").read_bytes())
    if "added_tokens_decoder" in config:
        config["added_tokens_decoder"] = {
            ids[token["content"]]: token for token in config["added_tokens_decoder"].values()
        }
    (target / "tokenizer_config.json").write_text(json.dumps(config))

    for path in target.glob("*.model"):
        proto = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())
        del proto.pieces[sum(piece.piece in ids for piece in proto.pieces) :]
        # Its self-test names the old pieces. Newer releases know that field only as an unknown one.
        if "self_test_data" in proto.DESCRIPTOR.fields_by_name:
            proto.ClearField("self_test_data")
        proto.DiscardUnknownFields()
        path.write_bytes(proto.SerializeToString())
    return str(target)
