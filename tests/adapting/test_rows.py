"""adapt-model, judged by transformers on the folder that it wrote."""

import json
import math

import pytest
from support import bundle_of, files_in, prose, train
from tiny_models import EXTEND, FAMILIES, assert_same_for_shared_tokens, edit_json

import tokenloom


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("change", ["extend", "untie and tune", "prune"])
def test_every_family_keeps_its_logits(tiny, torch, direct, family, change):
    kind = tiny(family)
    recipe = {"base": "./model", "mode": "prune", "vocab_size": 450} if change == "prune" else EXTEND
    direct(prose(150, language=1), tokenizer=recipe)
    options = dict(tune=500, untie=family != "t5") if change == "untie and tune" else {}
    result = tokenloom.adapt_model("notes@v1", "./model", "adapted", **options)
    assert (result.rows_kept, result.rows_new) == ((450, 0) if change == "prune" else (600, 60))
    assert (result.bits_per_byte is not None) == (family in ("gpt2", "llama", "qwen2", "gemma", "gemma4", "phi"))
    assert [warning for warning in result.warnings if "AutoTokenizer" not in warning and "UNK" not in warning] == []
    assert_same_for_shared_tokens(torch, kind)


def test_the_folder_keeps_flans_head_apart_for_transformers_4(tiny, tmp_path):
    """There the flag alone decides whether the head is tied, and whether the logits are scaled."""
    tiny("flan")
    train(**EXTEND).save(tmp_path / "new")
    tokenloom.adapt_model("./new", "./model", "adapted")
    assert json.loads((tmp_path / "adapted/config.json").read_text())["tie_word_embeddings"] is False


def test_bfloat16_shards_stay_bfloat16_and_the_configuration_keeps_its_form(tiny, torch, direct, tmp_path):
    from safetensors.torch import load_file

    kind = tiny("llama", torch.bfloat16, max_shard_size="10KB")
    edit_json(tmp_path / "model/config.json", rope_parameters=None, rope_theta=500.0)
    direct(prose(150, language=1), tokenizer=EXTEND)
    tokenloom.adapt_model("notes", "./model", "adapted", tune=500)
    before = {name: tensor for path in tmp_path.glob("model/*.safetensors") for name, tensor in load_file(path).items()}
    after = load_file("adapted/model.safetensors")
    assert {name: tensor.dtype for name, tensor in after.items()} == dict.fromkeys(before, torch.bfloat16)
    assert all(torch.equal(after[name][:600], tensor[:600]) for name, tensor in before.items())
    was, now = (json.loads((tmp_path / folder / "config.json").read_text()) for folder in ("model", "adapted"))
    assert now == was | {"vocab_size": 660}
    assert_same_for_shared_tokens(torch, kind)


def test_ids_in_the_settings_move_and_positions_follow_the_pad_id(tiny, torch, tmp_path):
    kind = tiny("roberta")
    train(vocab_size=500).save(tmp_path / "scratch")
    old, new = (tokenloom.Tokenizer.load(folder).get_vocab() for folder in ("./model", "./scratch"))
    gone = max(old.values())
    settings = dict(eos_token_id=[old["</s>"], old["a"]], suppress_tokens=[old["b"], gone], temperature=0.5)
    (tmp_path / "model/generation_config.json").write_text(
        json.dumps(settings | {"bad_words_ids": [[old["c"]], [gone]]})
    )
    result = tokenloom.adapt_model("./scratch", "./model", "adapted")
    assert json.loads((tmp_path / "adapted/generation_config.json").read_text()) == {
        "eos_token_id": [new["<|endoftext|>"], new["a"]],
        "suppress_tokens": [new["b"]],
        "bad_words_ids": [[new["c"]]],
        "temperature": 0.5,
        "pad_token_id": 0,
    }
    assert kind.from_pretrained("adapted").config.bos_token_id == new["<|startoftext|>"]
    assert str(gone) in " ".join(result.warnings)
    assert_same_for_shared_tokens(torch, kind)


@pytest.mark.parametrize(
    "fault", [{"tie_word_embeddings": True, "layer_norm_eps": 0.1}, {"num_hidden_layers": 3}], ids=str
)
def test_a_model_that_loads_as_another_fails_and_leaves_no_folder(tiny, cli, tmp_path, monkeypatch, fault):
    from tokenloom.adapting import saving

    tiny("phi")
    train(**EXTEND).save(tmp_path / "new")
    write = saving._write
    monkeypatch.setattr(saving, "_write", lambda path, settings: write(path, settings | fault))
    before = files_in(tmp_path)
    result = cli("adapt-model", "./new", "./model", "out/adapted", "--json")
    assert (result.status, result.json["error"]["code"]) == (1, "check_failed")
    assert files_in(tmp_path) == before
    assert not (tmp_path / "out").exists()


def test_bits_per_byte_agree_with_the_models_own_loss(tiny, torch, direct, cli):
    kind = tiny("llama")
    direct(prose(300, language=1), tokenizer=EXTEND)
    result, texts = (
        cli("adapt-model", "notes", "./model", "adapted", "--json").json,
        list(tokenloom.documents("notes", split="held_out")),
    )
    for side, folder in (("before", "./model"), ("after", "./adapted")):
        model, tokenizer = kind.from_pretrained(folder), tokenloom.Tokenizer.load(folder)
        rows = [torch.tensor([[1, *tokenizer.encode(text)]]) for text in texts]
        nats = sum(float(model(ids, labels=ids).loss) * (ids.numel() - 1) for ids in rows)
        assert result["bits_per_byte"][side] == pytest.approx(
            nats / math.log(2) / len("".join(texts).encode()), rel=1e-5
        )
        assert result["tokens"][side] == sum(ids.numel() - 1 for ids in rows)


def test_new_rows_of_an_encoder_start_at_the_mean_even_where_a_spare_row_was(tiny, torch, tmp_path):
    kind, old = tiny("bert"), tokenloom.Tokenizer.load("./model")
    train([], base="./model", mode="extend", new_tokens=0, add_tokens=["banana"]).save(tmp_path / "new")
    result = tokenloom.adapt_model("./new", "./model", "adapted")
    before, after = (kind.from_pretrained(folder).get_output_embeddings() for folder in ("model", "adapted"))
    torch.testing.assert_close(after.weight[600], before.weight[old.encode("banana")].mean(dim=0))
    torch.testing.assert_close(after.bias[600], before.bias[old.encode("banana")].mean())
    assert "Train this model further" in str(result)


@pytest.mark.parametrize(
    "recipe", [{"mode": "extend", "new_tokens": 50}, {"mode": "prune", "vocab_size": 450}], ids=str
)
def test_a_version_made_from_another_base_gets_a_warning(tiny, direct, cli, tmp_path, recipe):
    tiny("gpt2")
    train(prose(400, language=2), vocab_size=600).save(tmp_path / "other")
    direct(prose(150, language=1), tokenizer={"base": "./other", **recipe})
    cli("pull", "notes@v1", "pulled")
    for name in ("notes@v1", "./pulled"):
        assert "is not the tokenizer of ./model" in cli("adapt-model", name, "./model", "adapted").out
    train(base="./other", mode="retrain", vocab_size=500).save(tmp_path / "retrained")
    assert "is not the tokenizer" not in cli("adapt-model", "./retrained", "./model", "adapted").out


def test_a_new_end_of_turn_stops_generation_and_other_files_stay(tiny, tmp_path):
    tiny("llama")
    train([], base="./model", mode="extend", new_tokens=0, roles={"eos": "<|im_end|>"}).save(tmp_path / "new")
    (tmp_path / "adapted").mkdir()
    for name in ("model-best.safetensors", "model.safetensors.index.json"):
        (tmp_path / "adapted" / name).touch()
    assert "never seen <|im_end|>" in str(tokenloom.adapt_model("./new", "./model", "adapted"))
    assert json.loads((tmp_path / "adapted/generation_config.json").read_text())["eos_token_id"] == [600, 2]
    assert sorted(path.name for path in tmp_path.glob("adapted/model*")) == [
        "model-best.safetensors",
        "model.safetensors",
    ]


def test_a_head_is_not_lost_for_want_of_its_classs_name(tiny, cli, tmp_path):
    tiny("llama")
    edit_json(tmp_path / "model/config.json", architectures=None)
    assert "lm_head.weight" in cli("adapt-model", "./model", "./model", "adapted").err


def test_what_cannot_be_done_is_refused(tiny, cli, tmp_path):
    tiny("t5")
    train(**EXTEND).save(tmp_path / "new")
    for options, cause in ((["--tune", 100], "corpus"), (["--tune", -1], "number of tokens"), (["--untie"], "untied")):
        result = cli("adapt-model", "./new", "./model", "adapted", *options)
        assert (result.status, cause in result.err) == (2, True)
    assert not (tmp_path / "adapted").exists()


def test_weights_that_the_class_does_not_use_are_kept(tiny, torch, tmp_path):
    from safetensors.torch import load_file, save_file

    tiny("bert")
    pooler = {"bert.pooler.dense.weight": torch.randn(16, 16)}
    save_file(load_file("model/model.safetensors") | pooler, "model/model.safetensors", {"format": "pt"})
    train(**EXTEND).save(tmp_path / "new")
    tokenloom.adapt_model("./new", "./model", "adapted")
    assert torch.equal(load_file("adapted/model.safetensors")["bert.pooler.dense.weight"], *pooler.values())


def test_distilgpt2_is_better_than_with_mean_rows_and_better_still_when_tuned(hub, real, torch, direct, monkeypatch):
    from transformers import AutoModelForCausalLM

    from tokenloom.tokenizer.token_map import token_map

    monkeypatch.setattr("tokenloom.adapting.initialization._WATCHED_TOKENS", 800)
    name = hub("distilbert/distilgpt2")
    direct(
        [text[:300] for text in real("medical/medquad")[::120]],
        tokenizer={"base": name, "mode": "extend", "new_tokens": 20},
    )
    untied = tokenloom.adapt_model("notes", name, "untied", untie=True).bits_per_byte
    tuned = tokenloom.adapt_model("notes", name, "tuned", tune=1500, untie=True).bits_per_byte
    old, new = (bundle_of(tokenloom.Tokenizer.load(reference)) for reference in (name, "notes"))
    model, texts = AutoModelForCausalLM.from_pretrained("untied"), list(tokenloom.documents("notes", split="held_out"))
    # A pad token that took the row of EOS would be generated in its place.
    assert not torch.equal(model.lm_head.weight[50257], model.lm_head.weight[50256])
    for table in (model.lm_head.weight, model.get_input_embeddings().weight):
        for at, pieces in enumerate(token_map(old, new)[50258:], 50258):
            table[at] = table[pieces].mean(dim=0)
    rows = [torch.tensor([[50256, *new.encode(text).ids]]) for text in texts]
    nats = sum(float(model(ids, labels=ids).loss) * (ids.numel() - 1) for ids in rows)
    assert tuned.after < untied.after < nats / math.log(2) / len("".join(texts).encode())
