# SPDX-License-Identifier: MIT
"""Recordings of large programs with simulated skew, their targets, and a judge of their chains."""
from __future__ import annotations

import pathlib
import shutil
import subprocess
import sys
from typing import Iterable, NamedTuple

STEP = pathlib.Path(__file__).resolve().with_name("workloads") / "step"
LARGE = ["python", "gcc", "clang"]
RECURSIONS = [f"{kind}-{compiler}" for kind in ("direct", "mutual", "tree", "fibonacci")
              for compiler in ("gcc", "clang")]
# No weight is fitted to this one.
HELD_OUT = "gdb"
NEEDS = {"python": "/usr/bin/python3", "gcc": "g++", "clang": "clang++"}
CASES = {"after": "one instruction late", "mostly": "as late, 95% one late",
         "late12": "1 to 12 late", "skid12": "1 to 12 late, with the skid ip"}


class Row(NamedTuple):
    """Programs in one case of skew. The targets are percentages of chains; None is no target."""
    label: str
    programs: list[str]
    case: str
    right: float | None = None
    silent: float | None = None
    inferred: float | None = None
    words: str = ""  # for each trial of the judge


ROWS = [
    Row("python, gcc, clang", LARGE, "after", 99.5, 0.15, 5),
    Row("python, gcc, clang", LARGE, "mostly", 99.3, 0.15, 8),
    Row("python, gcc, clang", LARGE, "late12", 98, 0.15, 20),
    Row("python, gcc, clang", LARGE, "skid12", 99.2, 0.15, 18),
    Row("recursion", RECURSIONS, "mostly", 98, 0.25, 20),
    Row("node", ["node"], "after", 99),
    Row("node", ["node"], "late12", 96),
    *(Row(f"{HELD_OUT}, held out", [HELD_OUT], case) for case in CASES),
]
# samply's CPU over ours, as a geometric mean over LARGE.
SPEED_TARGETS = {"after": 2, "mostly": 2, "late12": 1, "skid12": 1}


class Tally(NamedTuple):
    """One line of bench/judge, or the sum of several."""
    samples: int
    right: int
    silent: int
    inferred: int
    microseconds: int
    slowest: int
    work: int

    def percent(self, kind: str) -> float:
        return 100 * int(getattr(self, kind)) / self.samples


def total(tallies: list[Tally]) -> Tally:
    sums = Tally(*map(sum, zip(*tallies)))
    return sums._replace(slowest=max(tally.slowest for tally in tallies))


def record(build: pathlib.Path, folder: pathlib.Path, programs: Iterable[str]) -> list[str]:
    """Makes the recordings that are missing. Returns the programs that are installed."""
    installed = [name for name in programs
                 if shutil.which(NEEDS.get(name, name.rpartition("-")[2]))]
    for name in installed:
        if not (folder / f"{name}.none.data").exists():
            print(f"stepping {name}", file=sys.stderr, flush=True)
            subprocess.run([STEP, build / "testdata/step", folder, name], check=True)
    return installed


class Judge:
    """A running bench/judge, which keeps the recordings of one row open between trials."""

    def __init__(self, build: pathlib.Path, folder: pathlib.Path, row: Row) -> None:
        self.row = row
        paths = [folder / f"{name}.{case}.data" for name in row.programs
                 for case in ("none", row.case)]
        self.process = subprocess.Popen([build / "bench/judge", folder / "buildid", *paths],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def trial(self, words: str = "") -> list[Tally]:
        """A tally for each program."""
        assert self.process.stdin and self.process.stdout
        print(self.row.words, words, file=self.process.stdin, flush=True)
        lines = [self.process.stdout.readline() for _ in self.row.programs]
        if not all(lines):
            raise OSError(f"the judge of {self.row.label} has failed")
        return [Tally(*map(int, line.split()[-len(Tally._fields):])) for line in lines]

    def close(self) -> None:
        self.process.communicate()
