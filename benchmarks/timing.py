"""Whole processes, timed from outside."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
REPEATS = 3
LONG_SECONDS = 12  # a run this long is not repeated
LIMIT_SECONDS = 600  # and one this long is stopped
# What to add to a row's name, for this Tokenloom and for one that is installed for another Python.
PYTHONS = {"": sys.executable}
if earlier := os.environ.get("TOKENLOOM_BENCHMARK_EARLIER"):
    PYTHONS[", earlier"] = earlier


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str

    def __str__(self):
        if self.seconds >= LIMIT_SECONDS:
            return f"stopped at {LIMIT_SECONDS} s"
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def once(command, **environment):
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile() as peak:
        # GNU time forks the command from a small process; a child of this one would inherit its peak.
        timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
        started = time.perf_counter()
        process = subprocess.Popen(timed, stdout=output, env=os.environ | environment, start_new_session=True)
        (limit := threading.Timer(LIMIT_SECONDS, os.killpg, [process.pid, 9])).start()
        process.wait()
        seconds = time.perf_counter() - started
        limit.cancel()
        if seconds >= LIMIT_SECONDS:
            return Timing(LIMIT_SECONDS, 0, "")
        if process.returncode:
            raise SystemExit(f"{command} failed after {seconds:.0f} s.")
        output.seek(0)
        return Timing(seconds, int(peak.read()) * 1024 / 1e6, output.read().decode().strip())


def median_of(timings):
    seconds = statistics.median(timing.seconds for timing in timings)
    return Timing(seconds, max(timing.megabytes for timing in timings), timings[0].output)


def side_by_side(commands, repeats=REPEATS, **environment):
    """Medians by name. They take turns, so that a slow spell of the machine falls on all alike."""
    timings = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            if not timings[name] or timings[name][0].seconds < LONG_SECONDS:
                timings[name].append(once(command, **environment))
    return {name: median_of(found) for name, found in timings.items()}


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
