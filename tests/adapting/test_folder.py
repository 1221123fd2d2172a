"""The adapted folder, judged by the programs that load it."""

import json
import os
import resource
import signal
import stat
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
from support import TOKENLOOM, files_in, prose, train, write_jsonl
from tiny_models import DECODER, EXTEND, SHAPE

import tokenloom

TERM = "Pneumonoultramicroscopic"


def put(folder, *names):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(name)


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_file_comes_along_but_old_weights_and_the_old_tokenizer(tiny):
    tiny("llama")
    kept = ["LICENSE", "README.md", "notes/evaluation.md", "sparse_linear.pt"]
    old = ["pytorch_model.bin", "tf_model.h5", "onnx/model_q4.onnx", "onnx/config.json", "merges.txt", ".git/HEAD"]
    put("model", *kept, *old)
    train(**EXTEND).save("new")
    for _ in range(2):  # the second run replaces the first one's model
        tokenloom.adapt_model("./new", "./model", "adapted")
    made = {"config.json", "generation_config.json", "model.safetensors"}
    assert names_in("adapted") == {*kept, *made, "tokenizer.json", "tokenizer_config.json", "token_map.json"}
    assert [Path("adapted", name).read_text() for name in kept] == kept
    modes = {stat.S_IMODE(Path("adapted", name).stat().st_mode) for name in names_in("adapted")}
    assert modes == {stat.S_IMODE(Path("model/LICENSE").stat().st_mode)}


@pytest.fixture
def sentence_model(tiny, torch):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

    tiny("headless")
    modules = [Transformer("./model", max_seq_length=20), Pooling(16, "max"), Dense(16, 8), Normalize()]
    SentenceTransformer(modules=modules, prompts={"query": "ba: "}, device="cpu").save(
        "sentences", create_model_card=False
    )
    return SentenceTransformer


def test_pooling_dense_layers_prompts_and_the_limit_stay(sentence_model):
    train([], base="./sentences", mode="extend", new_tokens=0, add_tokens=[TERM]).save("new")
    result = tokenloom.adapt_model("./new", "./sentences", "adapted", on=write_jsonl("q.jsonl", prose(5)))
    assert (result.warnings, result.similarity.lowest) == ((), pytest.approx(1))
    old, new = map(sentence_model, ("sentences", "adapted"))
    assert (new.max_seq_length, new.tokenizer.tokenize(TERM)) == (20, [TERM])
    assert new.encode(prose(5), prompt_name="query") == pytest.approx(
        old.encode(prose(5), prompt_name="query"), abs=1e-6
    )


def test_a_folder_that_would_give_other_vectors_fails_the_proof(sentence_model, monkeypatch):
    from tokenloom.adapting.original import OriginalFolder

    listed = OriginalFolder.carried_over
    monkeypatch.setattr(
        OriginalFolder, "carried_over", lambda folder: [name for name in listed(folder) if name != "modules.json"]
    )
    train(**EXTEND | {"base": "./sentences"}).save("new")
    with pytest.raises(tokenloom.TokenloomError, match="sentence-transformers loads it with other modules"):
        tokenloom.adapt_model("./new", "./sentences", "adapted")


def test_similarity_is_that_of_the_worst_text_and_decides_the_verdict(sentence_model, direct, cli):
    direct(prose(300), tokenizer={"base": "./sentences", "mode": "prune", "vocab_size": 200})
    queries = [text[:30] for text in prose(20, seed=5)]
    result = cli(
        "adapt-model", "notes", "./sentences", "adapted", "--on", write_jsonl("q.jsonl", queries), "--json"
    ).json
    cosines = (sentence_model("sentences").encode(queries) * sentence_model("adapted").encode(queries)).sum(axis=1)
    held_out, asked = (text["similarity"] for text in result["measured"])
    assert asked == pytest.approx({"mean": cosines.mean(), "lowest": cosines.min()}, abs=1e-5)
    assert result["similarity"] == {key: min(held_out[key], asked[key]) for key in asked}
    assert result["needs_training"] == (result["similarity"]["mean"] < 0.99)


def test_a_processor_keeps_its_settings_and_its_chat_template(torch, cli):
    import transformers

    roles = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    train(vocab_size=600, special_tokens=list(roles.values())).save("text")
    tokenizer = transformers.AutoTokenizer.from_pretrained("text", extra_special_tokens=roles)
    template = "{% for message in messages %}{{ message.content[0].text }}{% endfor %}"
    images = transformers.Gemma3ImageProcessorPil(size={"height": 16, "width": 16})
    transformers.Gemma3Processor(images, tokenizer, chat_template=template, image_seq_length=4).save_pretrained("model")
    config = transformers.Gemma3Config(
        text_config=dict(DECODER, vocab_size=600),
        vision_config=dict(SHAPE, image_size=16, patch_size=4),
        mm_tokens_per_image=4,
        **{f"{role}_index": tokenizer.convert_tokens_to_ids(token) for role, token in roles.items()},
    )
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained("model")
    train(prose(200, language=1), **EXTEND).save("new")
    assert tokenloom.adapt_model("./new", "./model", "adapted").warnings == ()

    processor = transformers.AutoProcessor.from_pretrained("adapted")
    assert (processor.chat_template, len(processor.tokenizer)) == (template, 660)
    text = "<start_of_image>" + prose(1, language=1)[0]
    inputs = processor(images=torch.zeros(3, 20, 20), text=text, return_tensors="pt")
    assert inputs["input_ids"].max() >= 600
    assert transformers.AutoModelForImageTextToText.from_pretrained("adapted")(**inputs).logits.isfinite().all()


def test_in_a_qwen2_folder_a_protected_term_is_one_token_with_the_versions_id(tiny):
    from transformers import AutoTokenizer

    tiny("qwen2")
    (version := train([], base="./model", mode="extend", new_tokens=0, add_tokens=[TERM, "Грипп"])).save("new")
    assert "terms_inside_words" in tokenloom.adapt_model("./new", "./model", "adapted").warning_kinds
    loaded = AutoTokenizer.from_pretrained("adapted")
    assert (type(loaded).__name__, len(loaded)) == ("Qwen2Tokenizer", len(version))
    for text in (TERM, f" {TERM}", "Грипп", " Грипп"):
        assert len(ids := loaded(text)["input_ids"]) == 1
        assert (ids, loaded.decode(ids)) == (version.encode(text), text)


def test_gemma_4_reads_its_new_tokens(tiny, torch):
    kind = tiny("gemma4")
    train(**EXTEND).save("new")
    tokenloom.adapt_model("./new", "./model", "adapted")
    assert kind.from_pretrained("adapted")(torch.tensor([[2, 659, 620]])).logits.shape == (1, 3, 660)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("MllamaForConditionalGeneration", "128,264 rows for 128,256 tokens"),
        ("WhisperForConditionalGeneration", "not text"),
    ],
)
def test_a_model_that_cannot_work_is_refused_from_its_configuration_alone(torch, cli, name, reason):
    import transformers

    getattr(transformers, name).config_class(architectures=[name]).save_pretrained("model")
    train().save("new")
    result = cli("adapt-model", "./new", "./model", "adapted")
    assert (result.status, reason in result.err, Path("adapted").exists()) == (2, True, False)


def test_neither_the_original_nor_another_configuration_is_overwritten(tiny, cli, tmp_path):
    tiny("llama")
    train(**EXTEND).save("new")
    put("project", "notes.txt")
    Path("project/config.json").write_text('{"database": "notes"}')
    os.symlink("model", "link")
    before = files_in(tmp_path / "model"), files_in(tmp_path / "project")
    for target, reason in (("model", "own folder"), ("link", "own folder"), ("project", "no model's")):
        result = cli("adapt-model", "./new", "./model", target)
        assert (result.status, reason in result.err) == (2, True)
    assert (files_in(tmp_path / "model"), files_in(tmp_path / "project")) == before


def test_what_a_killed_run_left_is_removed_and_a_live_runs_folder_is_not(tiny, direct, tmp_path):
    tiny("llama")
    direct(prose(150, language=1), tokenizer=EXTEND)
    arguments = ["adapt-model", "notes", "./model", "adapted", "--tune", "50000000"]
    with subprocess.Popen([*TOKENLOOM, *arguments], stderr=subprocess.PIPE, text=True) as running:
        try:
            assert "Loading the model" in running.stderr.readline()
            running.send_signal(signal.SIGSTOP)
            (live,) = tmp_path.glob(".adapting-*")
            tokenloom.adapt_model("notes", "./model", "other")
            assert live.exists()
        finally:
            running.kill()
    tokenloom.adapt_model("notes", "./model", "other")
    assert not list(tmp_path.rglob(".adapting-*"))


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_no_folder(tiny, cli, tmp_path):
    tiny("llama")
    train(**EXTEND).save("new")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, limits[1]))  # the weights are larger, and no other file is
    try:
        result = cli("adapt-model", "./new", "./model", "adapted", "--json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.json["error"]["message"].startswith("Could not write the model to adapted: File too large")
    assert not list(tmp_path.glob("*adapt*"))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_peft_example_trains_the_new_rows_and_no_old_one(tiny, torch, direct, family):
    kind = tiny(family)
    direct(prose(60, language=1), tokenizer=EXTEND)
    tokenloom.adapt_model("notes", "./model", "adapted")
    tokenloom.tokenize("notes", "ids", direct=True)
    example = Path(__file__).parents[2] / "examples/train_with_peft.py"
    arguments = ["adapted", "ids", "trained", "--first-new-id", "600", "--length", "32", "--rate", "0.01"]
    subprocess.run([sys.executable, example, *arguments], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    before, after = map(kind.from_pretrained, ("adapted", "trained"))
    for table in ("get_input_embeddings", "get_output_embeddings"):
        was, now = (getattr(model, table)().weight for model in (before, after))
        assert (torch.equal(was[:600], now[:600]), torch.equal(was[600:], now[600:])) == (True, False)
    ids = torch.tensor([tokenloom.load("./trained").encode(prose(1, seed=9, language=1)[0])[:60]])
    assert after(ids, labels=ids).loss < before(ids, labels=ids).loss
    assert json.loads(Path("trained/config.json").read_text())["vocab_size"] == 660


def tensors_of(folder):
    from safetensors.torch import load_file

    return {name: tensor for path in Path(folder).glob("*.safetensors") for name, tensor in load_file(path).items()}


@pytest.fixture
def with_mtp(tiny, torch):
    """As Qwen3.5 is saved: with tensors that its class does not load, in shards of unusual names."""
    from safetensors.torch import save_file

    tiny("llama")
    main = tensors_of("model")
    more = {
        "mtp.fc.weight": torch.randn(16, 32),
        "mtp.embed_tokens.weight": main["model.embed_tokens.weight"].clone(),
        "mtp.head.weight": torch.randn(608, 16),
    }
    os.remove("model/model.safetensors")
    shards = {f"model.safetensors-0000{number}-of-00002.safetensors": part for number, part in ((1, main), (2, more))}
    for name, part in shards.items():
        save_file(part, f"model/{name}", metadata={"format": "pt"})
    index = {"metadata": {}, "weight_map": {key: name for name, part in shards.items() for key in part}}
    Path("model/model.safetensors.index.json").write_text(json.dumps(index))
    train(**EXTEND).save("new")
    return main | more


@pytest.mark.parametrize("shard_size", ["5GB", "20KB"])
def test_every_tensor_of_the_original_is_in_the_result(with_mtp, torch, monkeypatch, shard_size):
    monkeypatch.setattr("tokenloom.adapting.saving._SHARD_SIZE", shard_size)
    tokenloom.adapt_model("./new", "./model", "adapted", device="cpu")
    found = tensors_of("adapted")
    assert found.keys() == with_mtp.keys()
    assert torch.equal(found["mtp.fc.weight"], with_mtp["mtp.fc.weight"])
    assert torch.equal(found["mtp.embed_tokens.weight"], found["model.embed_tokens.weight"])
    head = found["mtp.head.weight"]
    assert (head.shape, torch.equal(head[:600], with_mtp["mtp.head.weight"][:600])) == ((660, 16), True)
    if shard_size == "20KB":
        assert json.loads(Path("adapted/model.safetensors.index.json").read_text())["weight_map"].keys() == found.keys()


def test_a_lost_tensor_fails_the_proof(with_mtp, monkeypatch):
    monkeypatch.setattr("tokenloom.adapting.weight_files.append", lambda *_: None)
    with pytest.raises(tokenloom.TokenloomError, match="its files lack the original's mtp"):
        tokenloom.adapt_model("./new", "./model", "adapted")


def test_a_model_on_the_hub_is_fetched_by_the_names_in_its_index(with_mtp, stand_in):
    stand_in.commits["b" * 40] = files_in("model") | {"pytorch_model.bin": b"is not needed"}
    stand_in.private = False
    result = stand_in.run("adapt-model", "./new", "team/notes", "adapted")
    assert result.status == 0, result.err
    assert tensors_of("adapted").keys() == with_mtp.keys()


def test_a_sentence_model_that_was_saved_again_keeps_its_limit(sentence_model):
    train(**EXTEND).save("new")  # from the base, whose limit is another
    tokenloom.adapt_model("./new", "./sentences", "adapted")
    assert sentence_model("adapted").max_seq_length == 20


def test_one_model_is_in_memory_at_a_time(sentence_model, monkeypatch):
    from tokenloom.adapting import devices

    ready_on, loaded, others_alive = devices.ready_on, [], []

    def watched(device, model):
        others_alive.append(sum(reference() is not None for reference in loaded))
        loaded.append(weakref.ref(model))
        return ready_on(device, model)

    monkeypatch.setattr(devices, "ready_on", watched)
    train(**EXTEND).save("new")
    tokenloom.adapt_model("./new", "./sentences", "adapted")
    assert others_alive == [0, 0, 0, 0]


def test_lack_of_memory_does_not_skip_the_proof(sentence_model, torch, cli, monkeypatch):
    train(**EXTEND).save("new")
    monkeypatch.setattr(sentence_model, "__init__", lambda *_, **__: torch.empty(2**50))
    result = cli("adapt-model", "./new", "./sentences", "adapted")
    assert (result.status, "ran out of memory" in result.err, Path("adapted").exists()) == (1, True, False)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_a_device_that_is_not_there_is_refused(tiny, cli, device):
    tiny("llama")
    result = cli("adapt-model", "./model", "./model", "adapted", "--device", device)
    assert (result.status, f"Cannot use the device '{device}'" in result.err) == (2, True)


def test_a_decoder_that_gets_a_wordpiece_starts_with_cls_and_ends_with_sep(tiny):
    tiny("llama")
    wordpiece = train(algorithm="wordpiece", vocab_size=500)
    wordpiece.save("new")
    tokenloom.adapt_model("./new", "./model", "adapted")
    config, ids = json.loads(Path("adapted/config.json").read_text()), wordpiece.get_vocab()
    assert (config["bos_token_id"], config["eos_token_id"]) == (ids["[CLS]"], ids["[SEP]"])
