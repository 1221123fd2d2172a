"""Finds the line that each range of a large file starts at, so that errors and shards name a document's true line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import TypeVar

from tokenloom.config.sources import Source
from tokenloom.corpus.ingest import FileGroup
from tokenloom.corpus.listing import Files, SourceFile
from tokenloom.pipeline.executor import Executor

G = TypeVar("G", bound=FileGroup)


def count_lines(share: Sequence[FileGroup]) -> list[tuple[str, int]]:
    return [(file.fingerprint, Files(it.source, it.access).count_lines(file)) for it in share for file in it.files]


def numbered(executor: Executor, groups: Sequence[G], listed: Iterable[tuple[Source, Sequence[SourceFile]]]) -> list[G]:
    """The groups, with the first line of each range set. `listed` has all ranges in order, even those that are done."""
    needed = {(group.source.path, file.name): group for group in groups for file in group.files if file.byte_range}
    by_file: dict[tuple[str, str], dict[str, SourceFile]] = defaultdict(dict)
    for source, files in listed:
        for file in files:
            if file.byte_range and (source.path, file.name) in needed:
                by_file[source.path, file.name][file.fingerprint] = file
    jobs = [replace(needed[key], files=(file,)) for key, parts in by_file.items() for file in parts.values()]
    shares = executor.shares(jobs, lambda job: job.size)
    lines = dict(chain.from_iterable(executor.map(count_lines, shares)))
    first_lines: dict[str, int] = {}
    for parts in by_file.values():
        first_lines |= dict(zip(parts, accumulate((lines[mark] for mark in parts), initial=1), strict=False))

    def placed(file: SourceFile) -> SourceFile:
        if file.byte_range is None:
            return file
        return replace(file, byte_range=replace(file.byte_range, first_line=first_lines[file.fingerprint]))

    return [replace(group, files=tuple(map(placed, group.files))) for group in groups]
