#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Compare `unwcore replay --format jsonl` or `perf script` with the true chains of a recording.

right     the whole chain down to the root; an inferred frame need only lie in the true function
silent    not right, yet complete and without an inferred frame
inferred  has an inferred frame
false     is not even the inner part of the true chain, less the frames in its marked gaps
"""
from __future__ import annotations

import argparse
import bisect
import dataclasses
import functools
import itertools
import json
import os
import re
import subprocess
import sys
from typing import Callable, Iterable, Iterator, NamedTuple

PERF_SCRIPT = ["perf", "script", "--ns", "--no-inline", "--max-stack", "4096", "-F", "time,ip,dso"]


@functools.cache
def readelf(option: str, path: str) -> str:
    return subprocess.run(["readelf", "--wide", "--debug-dump=no-follow-links", option, path],
                          capture_output=True, text=True, errors="replace", check=False).stdout


@functools.cache
def segments(path: str) -> list[tuple[int, int, int]]:
    """The file offset, address and file size of each loaded segment."""
    return [(int(file_off, 16), int(vaddr, 16), int(size, 16)) for file_off, vaddr, size
            in re.findall(r"LOAD +(\S+) (\S+) \S+ (\S+)", readelf("--segments", path))]


@functools.cache
def function_borders(path: str) -> list[int]:
    """The ELF addresses where a function starts or ends, by symbols and frame descriptions."""
    starts = re.findall(r": ([0-9a-f]+) +\S+ I?FUNC", readelf("--syms", path))
    ranges = re.findall(r"pc=([0-9a-f]+)\.\.([0-9a-f]+)", readelf("--debug-dump=frames", path))
    return sorted({int(text, 16) & ~1 for text in itertools.chain(starts, *ranges)})


class Mapping(NamedTuple):
    start: int
    end: int
    file_off: int
    path: str


class Frame(NamedTuple):
    """A found frame. perf gives its `path` and a file offset, less one in callers."""
    ip: int
    method: str = ""
    symbol: str = ""
    path: str | None = None
    after_gap: bool = False


class Chain(NamedTuple):
    frames: list[Frame]
    end: str


class Sample(NamedTuple):
    number: int
    time: int
    chain: list[int]
    note: str
    mappings: tuple[Mapping, ...]

    def locate(self, addr: int) -> tuple[str, int]:
        """The file behind an address, and the offset in it."""
        for mapping in self.mappings:
            if mapping.start <= addr < mapping.end:
                return mapping.path, addr - mapping.start + mapping.file_off
        return "[unknown]", addr

    @property
    def leaf_path(self) -> str:
        return self.locate(self.chain[0])[0]


class Truth:
    """A file of true chains. Recorded paths are looked up under `sysroot` first."""

    def __init__(self, path: str | os.PathLike[str], sysroot: str = "") -> None:
        self.sysroot = sysroot
        self.samples: list[Sample] = []
        self.entries: list[int] = []
        mappings: tuple[Mapping, ...] = ()
        with open(path, errors="surrogateescape") as lines:
            for item in map(json.loads, lines):
                if "chain" in item:
                    self.samples.append(Sample(len(self.samples), item["time"],
                                               [int(ip, 16) for ip in item["chain"]],
                                               item["note"], mappings))
                elif "entry" in item:
                    self.entries.append(int(item["entry"], 16))
                else:
                    mappings = (Mapping(int(item["start"], 16), int(item["end"], 16),
                                        int(item["file_off"], 16), item["path"]), *mappings)
        self.entries.sort()

    def elf_address(self, sample: Sample, addr: int) -> tuple[str, int]:
        path, file_off = sample.locate(addr)
        if os.path.exists(self.sysroot + path):
            path = self.sysroot + path
        for start, vaddr, size in segments(path):
            if start <= file_off < start + size:
                return path, file_off - start + vaddr
        return path, file_off

    def same_function(self, sample: Sample, one: int, other: int) -> bool:
        """Whether no known start or end of a function separates two addresses."""
        path, vaddr = self.elf_address(sample, one)
        other_path, other_vaddr = self.elf_address(sample, other)
        borders = function_borders(path)
        return (path == other_path
                and bisect.bisect(self.entries, one) == bisect.bisect(self.entries, other)
                and bisect.bisect(borders, vaddr) == bisect.bisect(borders, other_vaddr))

    def agrees(self, sample: Sample, true: int, frame: Frame) -> bool:
        if frame.path is not None:
            return any(frame.ip == addr or (frame.path, frame.ip) == sample.locate(addr)
                       for addr in (true, true - 1))
        return frame.ip == true or (frame.method == "inferred"
                                    and self.same_function(sample, true - 1, frame.ip - 1))


def read_jsonl(lines: Iterable[str]) -> Iterator[tuple[int, Chain]]:
    for item in map(json.loads, filter(None, lines)):
        frames = [Frame(int(frame["ip"], 16), frame["method"], frame.get("symbol") or "",
                        after_gap=frame.get("after_gap", False))
                  for frame in item["frames"]
                  if frame["method"] != "kernel" and not frame.get("inlined")]
        yield item["time"], Chain(frames, item["end"])


def read_perf_script(lines: Iterable[str]) -> Iterator[tuple[int, Chain]]:
    """Reads the output of PERF_SCRIPT. perf does not say why a chain ends."""
    frames: list[Frame] = []
    for line in lines:
        if match := re.match(r" *(\d+)\.(\d{9}):", line):
            frames = []
            yield int(match[1] + match[2]), Chain(frames, "unknown")
        elif (match := re.match(r"\t *([0-9a-f]+) .*?\((.*)\)$", line)) and match[1] != "f" * 16:
            frames.append(Frame(int(match[1], 16), path=match[2]))


def read_chains(text: str) -> dict[int, Chain]:
    """The chains by time, from either kind of output."""
    read = read_jsonl if text.startswith("{") else read_perf_script
    return dict(read(text.split("\n")))


class Verdict(NamedTuple):
    sample: Sample
    found: Chain
    agreeing: int  # how many frames are true, from the leaf on

    @property
    def false(self) -> bool:
        return self.agreeing < len(self.found.frames)

    @property
    def right(self) -> bool:
        return not self.false and self.agreeing == len(self.sample.chain)

    @property
    def wrong(self) -> bool:
        return not self.right

    @property
    def complete(self) -> bool:
        return self.found.end == "complete"

    @property
    def inferred(self) -> bool:
        return any(frame.method == "inferred" for frame in self.found.frames)

    @property
    def silent(self) -> bool:
        return self.wrong and self.complete and not self.inferred


KINDS = ("right", "wrong", "silent", "inferred", "false", "complete")


@dataclasses.dataclass
class Score:
    """The verdicts on some samples. Scores can be added."""
    verdicts: list[tuple[Truth, Verdict]] = dataclasses.field(default_factory=list)

    def __add__(self, other: Score) -> Score:
        return Score(self.verdicts + other.verdicts)

    def __len__(self) -> int:
        return len(self.verdicts)

    def only(self, wanted: Callable[[Sample], bool]) -> Score:
        return Score([pair for pair in self.verdicts if wanted(pair[1].sample)])

    def count(self, kind: str) -> int:
        return sum(getattr(verdict, kind) for _, verdict in self.verdicts)

    def percent(self, kind: str) -> float:
        return 100 * self.count(kind) / max(len(self), 1)

    def __str__(self) -> str:
        return f"{len(self)} samples: " + ", ".join(
            f"{kind} {self.percent(kind):.2f}%" for kind in KINDS if kind != "wrong")

    def listing(self, kind: str = "wrong", limit: int = 5) -> str:
        """The first samples of a kind, with their true and found chains side by side."""
        chosen = [pair for pair in self.verdicts if getattr(pair[1], kind)]
        return "\n".join(describe(*pair) for pair in chosen[:limit])


def describe(truth: Truth, verdict: Verdict) -> str:
    sample = verdict.sample

    def place(addr: int) -> str:
        path, vaddr = truth.elf_address(sample, addr)
        return f"{os.path.basename(path)}+{vaddr:#x}"

    def found(frame: Frame) -> str:
        if frame.path is not None:
            return f"{os.path.basename(frame.path)} at offset {frame.ip:#x}"
        return f"{place(frame.ip)} {frame.method} {frame.symbol[:60]}"

    lines = [f"sample {sample.number}, time {sample.time}, end {verdict.found.end}, {sample.note}"]
    pairs = itertools.zip_longest(map(place, sample.chain), map(found, verdict.found.frames),
                                  fillvalue="-")
    for depth, (left, right) in enumerate(pairs):
        if depth == verdict.agreeing + 4:
            lines.append(f"    ... {len(sample.chain)} true, {len(verdict.found.frames)} found")
            break
        lines.append(f"  {'!' if depth == verdict.agreeing else ' '} {left:36} {right}")
    return "\n".join(lines)


def score(truth: Truth, chains: dict[int, Chain]) -> Score:
    """A sample that is missing from `chains` counts as wrong."""
    result = Score()
    for sample in truth.samples:
        found = chains.get(sample.time, Chain([], "missing"))
        agreeing, depths = 0, [0]  # those that the next frame may have in the true chain
        for frame in found.frames:
            if frame.after_gap:
                depths = list(range(depths[0], len(sample.chain)))
            depths = [depth + 1 for depth in depths if depth < len(sample.chain)
                      and truth.agrees(sample, sample.chain[depth], frame)]
            if not depths:
                break
            agreeing += 1
        result.verdicts.append((truth, Verdict(sample, found, agreeing)))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("truth", help="the file PREFIX.truth")
    parser.add_argument("output", nargs="?", default="/dev/stdin",
                        help=f"jsonl, or from `{' '.join(PERF_SCRIPT)}` (default: standard input)")
    parser.add_argument("--sysroot", default="", help="where the recorded files are")
    parser.add_argument("--list", choices=KINDS, help="show the samples of this kind")
    parser.add_argument("--limit", type=int, default=20, help="how many to show (default: 20)")
    arguments = parser.parse_args()
    try:
        with open(arguments.output, errors="surrogateescape") as output:
            result = score(Truth(arguments.truth, arguments.sysroot), read_chains(output.read()))
    except OSError as error:
        sys.exit(f"score.py: {error}")
    if arguments.list:
        print(result.listing(arguments.list, arguments.limit))
    print(result)


if __name__ == "__main__":
    main()
