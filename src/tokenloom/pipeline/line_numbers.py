"""Finds the line that each range of a large file starts at, so that errors and shards name a document's true line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from tokenloom.config.sources import Source
from tokenloom.corpus.ingest import FileGroup
from tokenloom.corpus.listing import Files, SourceFile
from tokenloom.pipeline.executor import Executor

G = TypeVar("G", bound=FileGroup)


def count_lines(share: Sequence[FileGroup]) -> list[tuple[str, int]]:
    counts = []
    for group in share:
        for file in group.files:
            lines = Files(group.source, group.access).count_lines(file)
            counts.append((file.fingerprint, lines))
    return counts


def numbered(executor: Executor, groups: Sequence[G], listed: Iterable[tuple[Source, Sequence[SourceFile]]]) -> list[G]:
    """Returns the groups with the first line of each range set.

    `listed` has all ranges in order, even those that are done.
    """
    # A file is known by its source's path and its name, and a range by its fingerprint.
    group_of_file: dict[tuple[str, str], G] = {}
    for group in groups:
        for file in group.files:
            if file.byte_range:
                group_of_file[group.source.path, file.name] = group
    ranges_of_file: dict[tuple[str, str], dict[str, SourceFile]] = defaultdict(dict)
    for source, files in listed:
        for file in files:
            if file.byte_range and (source.path, file.name) in group_of_file:
                ranges_of_file[source.path, file.name][file.fingerprint] = file

    jobs: list[G] = []
    for key, ranges in ranges_of_file.items():
        jobs += [replace(group_of_file[key], files=(file,)) for file in ranges.values()]
    shares = executor.shares(jobs, lambda job: job.size)
    line_counts = dict(chain.from_iterable(executor.map(count_lines, shares)))

    first_lines: dict[str, int] = {}
    for ranges in ranges_of_file.values():
        line = 1
        for fingerprint in ranges:
            first_lines[fingerprint] = line
            line += line_counts[fingerprint]

    def with_first_line(file: SourceFile) -> SourceFile:
        if file.byte_range is None:
            return file
        return replace(file, byte_range=replace(file.byte_range, first_line=first_lines[file.fingerprint]))

    return [replace(group, files=tuple(map(with_first_line, group.files))) for group in groups]
