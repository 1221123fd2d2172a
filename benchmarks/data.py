"""The benchmark's text, made once from Debian packages and kept in TOKENLOOM_BENCHMARK_DATA (default: data/)."""

import gzip
import json
import os
import random
import tarfile
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_128_intdigest

FOLDER = Path(os.environ.get("TOKENLOOM_BENCHMARK_DATA") or Path(__file__).with_name("data"))
PACKAGES = "linux-source-6.1 dict-gcide dict-wn manpages-zh manpages-ja"
SOURCES = "binutils blender boost1.74 chromium edk2 emacs erlang firefox-esr fpc gdb ghc glibc golang-1.19 libreoffice"
KERNEL = "/usr/src/linux-source-6.1.tar.xz"


def _existing(path):
    if not Path(path).exists():
        raise SystemExit(f"{path} is missing. Run: apt-get install {PACKAGES}")
    return Path(path)


def _archived(path):
    """An archive's UTF-8 files of up to 1 MB. Larger ones are generated tables."""
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            if member.isfile() and 0 < member.size <= 1_000_000:
                try:
                    yield archive.extractfile(member).read().decode()
                except UnicodeDecodeError:
                    continue


def _dictionaries():
    for name in ("gcide", "wn"):
        text = gzip.decompress(_existing(f"/usr/share/dictd/{name}.dict.dz").read_bytes()).decode("latin-1")
        lines = text.splitlines(keepends=True)
        yield from ("".join(lines[start : start + 200]) for start in range(0, len(lines), 200))


def _manuals():
    """Lines of Chinese and Japanese manual pages, without those of markup."""
    for language in ("zh_CN", "zh_TW", "ja"):
        for page in sorted(_existing(f"/usr/share/man/{language}").rglob("*.gz")):
            if not page.is_symlink():
                lines = gzip.decompress(page.read_bytes()).decode(errors="ignore").splitlines(keepends=True)
                yield "".join(line for line in lines if not line.isascii() and not line.startswith("."))


def corpora():
    if "TOKENLOOM_CORPORA" not in os.environ:
        raise SystemExit("Set TOKENLOOM_CORPORA to the folder of the test corpora; CONTRIBUTING.md lists them.")
    return Path(os.environ["TOKENLOOM_CORPORA"])


def records(name):
    with gzip.open(corpora() / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [json.loads(line)["text"] for line in file]


def documents(path):
    for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(64, use_threads=False):
        yield from batch.column(0).to_pylist()


def _tenth():
    chance = random.Random(0)
    return (text for text in documents(path("code")) if chance.random() < 0.106)


def _made_up_cjk(megabytes):
    """Random runs of three characters from the manuals. Nearly every pre-token is distinct, as in real text."""
    points = np.frombuffer("".join(documents(path("cjk"))).encode("utf-32-le"), "<u4")
    chance, made = np.random.default_rng(0), 0
    while made < megabytes * 1e6:
        starts = chance.integers(len(points) - 3, size=1000)
        text = points[starts[:, None] + np.arange(3)].tobytes().decode("utf-32-le")
        made += len(text.encode())
        yield text


_TEXTS = {
    "made-up-cjk": lambda: _made_up_cjk(1000),
    "made-up-cjk-32": lambda: _made_up_cjk(32),
    "made-up-cjk-tenth": lambda: _made_up_cjk(100),
    "code": lambda: _archived(_existing(KERNEL)),
    "code-tenth": _tenth,
    "prose": _dictionaries,
    "cjk": _manuals,
    "medical": lambda: records("medical/medquad"),
    "legal": lambda: records("legal/us_code_sections"),
    "medical+legal": lambda: records("medical/medquad") + records("legal/us_code_sections"),
}


def _write_parquet(texts, target):
    """As `datasets` writes it: with pyarrow's defaults, Snappy and dictionaries, in row groups of 1,000."""
    texts = filter(None, texts)
    with pq.ParquetWriter(target, pa.schema([("text", pa.string())])) as writer:
        while batch := list(islice(texts, 1000)):
            writer.write_table(pa.table({"text": batch}))


def path(name, suffix="parquet"):
    """A corpus as Parquet, as JSON Lines (`jsonl`), or as one plain file (`txt`)."""
    target = FOLDER / f"{name}.{suffix}"
    if not target.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(".partial")
        if suffix == "parquet":
            _write_parquet(_TEXTS[name](), partial)
        else:
            texts = documents(path(name))
            with partial.open("w", encoding="utf-8", newline="") as file:
                for text in texts:
                    file.write(
                        json.dumps({"text": text}) + "\n" if suffix == "jsonl" else text.removesuffix("\n") + "\n"
                    )
        partial.rename(target)
    return target


def megabytes(name):
    return sum(len(text.encode()) for text in documents(path(name))) / 1e6


def tenths():
    """10 GB of distinct files from Debian's sources, dealt by their hashes into ten files of JSON Lines."""
    target, partial = FOLDER / "tenths", FOLDER / "tenths.partial"
    if not target.exists():
        archives = sorted(path for path in (FOLDER / "sources").glob("*.orig*.tar.*") if path.suffix != ".asc")
        if not archives:
            raise SystemExit(f"In {FOLDER / 'sources'}, run: apt-get source --download-only {SOURCES}")
        partial.mkdir(exist_ok=True)
        seen = set()
        with ExitStack() as stack:
            files = [stack.enter_context((partial / f"{number}.jsonl").open("w")) for number in range(10)]
            for text in (text for archive in (*archives, _existing(KERNEL)) for text in _archived(archive)):
                if (digest := xxh3_128_intdigest(text.encode())) not in seen:
                    seen.add(digest)
                    files[digest % 10].write(json.dumps({"text": text}) + "\n")
        partial.rename(target)
    return sorted(target.iterdir())
