"""The trade between the worst language, English and the mean; and what parity costs in time and memory.

As a program it is one training, for the clock: `python languages.py TRAINER CORPUS PARALLEL`.
"""

import gzip
import json
import sys
from collections import defaultdict
from pathlib import Path

SIZE, STEERING_LINES = 32_000, 1000


def _lines(path):
    return gzip.decompress(path.read_bytes()).decode().split("\r\n")[:-1]


def _write(path, rows):
    path.write_text("".join(json.dumps({"text": text, "lang": language}) + "\n" for language, text in rows))


def _parallel(folder, sentences):
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in sentences.items():
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")


def _prepared():
    """The help pages, with MedQuAD and the US Code as English; and NTREX in two parts, to steer by and measure on."""
    import data

    folder, source = data.FOLDER / "languages", data.corpora() / "multilingual"
    if not (folder / "hundred.jsonl").exists():
        news = {path.name.partition(".")[0]: _lines(path) for path in (source / "ntrex").iterdir()}
        _parallel(folder / "dev", {name: lines[:STEERING_LINES] for name, lines in news.items()})
        _parallel(folder / "test", {name: lines[STEERING_LINES:] for name, lines in news.items()})
        with gzip.open(source / "office_help.jsonl.gz") as lines:
            rows = [(page["lang"], page["text"]) for page in map(json.loads, lines)]
        rows += [("en", text) for text in data.records("medical/medquad") + data.records("legal/us_code_sections")]
        _write(folder / "thirteen.jsonl", rows)
        # No real corpus of 100 languages and this size is at hand, so each of the 13 is dealt into eight groups.
        dealt = {f"{name}#{part}": lines[part::8][:249] for name, lines in news.items() for part in range(8)}
        _parallel(folder / "hundred", dealt)
        _write(folder / "hundred.jsonl", [(f"{name}#{at % 8}", text) for at, (name, text) in enumerate(rows)])
    return folder


def trade():
    import data
    from timing import table

    import tokenloom

    folder = _prepared()
    grouped, parity = {"group_by": "lang"}, {"parallel": folder / "dev", "after": 0.5}
    recipes = {
        "Plain BPE": {},
        "`balance: 0.3`": {**grouped, "balance": 0.3},
        "`parity`": {**grouped, "parity": parity},
        "`parity`, with `detect_language` for the field": {"detect_language": True, "parity": parity},
        "`parity`, with `after: 0`": {**grouped, "parity": {**parity, "after": 0}},
        "`parity` and `balance: 0.3`": {**grouped, "parity": parity, "balance": 0.3},
        **{f"Plain BPE, `{name}`": {"pre_tokenizer": name} for name in ("cl100k", "qwen2", "gpt2")},
    }
    rows = []
    for name, recipe in recipes.items():
        made = tokenloom.train(files=folder / "thirteen.jsonl", vocab_size=SIZE, **{"pre_tokenizer": "o200k", **recipe})
        news, health = (
            tokenloom.evaluate({name: made}, parallel=path)[name].parallel
            for path in (folder / "test", data.corpora() / "multilingual/tico19_parallel.jsonl.gz")
        )
        worst = f"{news.tokens[news.worst]:,} ({news.worst}, {news.cost[news.worst]:.2f}×)"
        known = max(cost for language, cost in health.cost.items() if language in news.cost)
        rows.append((name, worst, f"{news.tokens['en']:,}", f"{news.mean:,.0f}", f"{known:.2f}×"))
    table(
        "Tokens for 997 sentences",
        ["Recipe", "Most expensive language", "English", "Mean", "Most expensive on TICO-19"],
        rows,
    )


def speed():
    from timing import side_by_side, table

    folder = _prepared()
    for corpus, parallel, peers in (("hundred", "hundred", []), ("thirteen", "dev", ["tokenizers"])):
        arguments = [folder / f"{corpus}.jsonl", folder / parallel]
        timings = side_by_side(
            {trainer: [sys.executable, __file__, trainer, *arguments] for trainer in ["parity", "plain", *peers]}
        )
        rows = [(name, timing, f"{timing.seconds / timings['parity'].seconds:.2f}") for name, timing in timings.items()]
        table(f"Parity, {corpus} languages", ["Trainer", "Time, peak memory", "Time against parity"], rows)


def _by_tokenizers(corpus, parallel):
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

    from tokenloom.tokenizer.patterns import O200K

    texts, tokenizer = defaultdict(list), Tokenizer(models.BPE())
    for record in map(json.loads, Path(corpus).read_bytes().splitlines()):
        texts[record["lang"]].append(record["text"])
    mapping = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(O200K), "isolated"), mapping])
    steering = [iter(Path(parallel, f"{name}.txt").read_text().split("\n")) for name in texts]
    trainer = trainers.ParityBpeTrainer(num_merges=SIZE - 259, global_merges=(SIZE - 259) // 2, show_progress=False)
    trainer.train_from_iterator(tokenizer, list(map(iter, texts.values())), steering)


def _train(trainer, corpus, parallel):
    import tokenloom

    if trainer == "tokenizers":
        return _by_tokenizers(corpus, parallel)
    recipe = {"group_by": "lang", "parity": parallel} if trainer == "parity" else {}
    return tokenloom.train(files=corpus, vocab_size=SIZE, pre_tokenizer="o200k", **recipe)


if __name__ == "__main__":
    _train(*sys.argv[1:])
