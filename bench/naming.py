# SPDX-License-Identifier: MIT
"""Name random addresses of large binaries: from DWARF, from the index, and by llvm-symbolizer."""
from __future__ import annotations

import argparse
import collections
import json
import os
import pathlib
import random
import re
import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple

import measure
import report

MAKE_BINARY = pathlib.Path(__file__).resolve().parent / "workloads/binaries"
BINARIES = ["python", "ceph", "hotspot", "gcc-dwo", "clang-dwp", "rust-dwp"]
ADDRESS_COUNT = 20000
TIMEOUT = 600


class Frame(NamedTuple):
    name: str
    file: str
    line: int


class Result(NamedTuple):
    agreeing: int
    index_agreeing: int
    index_bytes: int
    llvm: measure.Cost
    dwarf: measure.Cost
    from_index: measure.Cost
    indexing: measure.Cost
    # CPU seconds without the program's start, its reading of addresses and its printing.
    dwarf_calls: float
    index_calls: float


def output_of(*command: str | pathlib.Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True,
                          errors="replace").stdout


def frame(name: str, file: str, line: int) -> Frame:
    """Line 0 means that the code belongs to no line, so its file is of no account."""
    return Frame(name, os.path.normpath(file) if line else "", line)


def with_directory_once(found: Frame) -> Frame:
    """In DWARF 5, LLVM 14 joins a relative compile directory to itself."""
    return found._replace(file=re.sub(r"^([^/].*/)\1", r"\1", found.file))


class Binary:
    def __init__(self, folder: pathlib.Path, name: str) -> None:
        self.path = folder / name / "program"
        self.debug_dir = folder / name / "usr/lib/debug"
        if not self.path.exists():
            print(f"making {name}", file=sys.stderr, flush=True)
            subprocess.run([MAKE_BINARY, folder, name], check=True)
        self.starts: dict[str, set[int]] = collections.defaultdict(set)
        self.sizes: dict[int, int] = {}
        for line in output_of("llvm-nm", "-P", self.file_with_symbols()).splitlines():
            symbol, kind, *numbers = line.rsplit(" ", 3)
            if kind in "tTwW":
                start, size = (int(number, 16) for number in numbers)
                self.starts[symbol.partition("@")[0]].add(start)
                self.sizes[start] = max(size, self.sizes.get(start, 0))

    def file_with_symbols(self) -> pathlib.Path:
        found = re.search(r"Build ID: (\w\w)(\w+)", output_of("readelf", "-n", self.path))
        debug = self.debug_dir / f".build-id/{found[1]}/{found[2]}.debug" if found else None
        return debug if debug and debug.exists() else self.path

    def random_addresses(self) -> list[str]:
        """Evenly over the bytes of all functions, and in no order."""
        chance = random.Random(1)
        starts = chance.choices(list(self.sizes), list(self.sizes.values()), k=ADDRESS_COUNT)
        return [hex(start + chance.randrange(self.sizes[start])) for start in starts]

    def agree(self, ours: list[Frame], theirs: list[Frame]) -> bool:
        """The function itself may go by any of the symbols at its start."""
        theirs = [other if other.file == one.file else with_directory_once(other)
                  for one, other in zip(ours, theirs)] + theirs[len(ours):]
        own, their_own = ours[-1].name, theirs[-1].name.partition("@")[0]
        is_alias = own == their_own or bool(self.starts[own] & self.starts[their_own])
        return is_alias and ours[:-1] == theirs[:-1] and ours[-1][1:] == theirs[-1][1:]


def parse_ours(text: str) -> list[list[Frame]]:
    return [[frame(name, file, int(line))
             for name, file, line in (row.split("\t") for row in block.split("\n"))]
            for block in text.split("\n\n")[:-1]]


def parse_llvm(text: str) -> list[list[Frame]]:
    return [[frame(entry["FunctionName"], entry["FileName"], entry["Line"])
             for entry in answer["Symbol"]] for answer in json.loads(text)]


def run(binary: Binary, options: argparse.Namespace, cache: pathlib.Path) -> Result:
    addresses = binary.random_addresses()
    # Given a stripped binary, llvm-symbolizer would ignore the symbols of its debug file.
    llvm = [options.symbolizer, f"--obj={binary.file_with_symbols()}"]
    ours = [measure.real_program(options.build / "bench/name"), "-d", str(binary.debug_dir)]
    cached = [*ours, "-C", str(cache)]
    query = [str(binary.path), *addresses]

    truth = parse_llvm(output_of(*llvm, "--no-demangle", "--output-style=JSON", *addresses))
    found = parse_ours(output_of(*ours, "-m", *query))
    wrong = [(address, frames, expected)
             for address, frames, expected in zip(addresses, found, truth, strict=True)
             if not binary.agree(frames, expected)]
    for address, frames, expected in wrong[:options.show]:
        print(binary.path, address, "unwcore:", *frames, "llvm:", *expected, "", sep="\n  ")

    indexing = measure.once([*cached, "-a", str(binary.path)], TIMEOUT, lean=False)
    pairs = zip(parse_ours(output_of(*ours, *query)), parse_ours(output_of(*cached, *query)))
    llvm_cost, dwarf_cost, index_cost = measure.best(
        [(command, TIMEOUT) for command in (llvm + addresses, ours + query, cached + query)],
        options.repeats)
    calls = [[float(output_of(*command, "-t", *query)) for command in (ours, cached)]
             for _ in range(options.repeats)]
    dwarf_calls, index_calls = (min(seconds) for seconds in zip(*calls))
    return Result(len(addresses) - len(wrong), sum(left == right for left, right in pairs),
                  sum(path.stat().st_size for path in cache.rglob("*.names")),
                  llvm_cost, dwarf_cost, index_cost, indexing, dwarf_calls, index_calls)


def print_results(results: dict[str, Result]) -> None:
    def row(label: str, values: list[float], digits: int) -> list[str]:
        return [label, *(f"{value:.{digits}f}"
                         for value in (*values, statistics.geometric_mean(values)))]

    def share(label: str, counts: list[int]) -> list[str]:
        return [label, *(report.percent(count, ADDRESS_COUNT) for count in counts), ""]

    each = results.values()
    report.table(f"{ADDRESS_COUNT} addresses", [*results, "Geometric mean"], [
        share("% agreeing with llvm (99.9)", [r.agreeing for r in each]),
        share("% the same from the index", [r.index_agreeing for r in each]),
        row("CPU seconds, llvm-symbolizer", [r.llvm.cpu for r in each], 3),
        row("CPU seconds, from DWARF", [r.dwarf.cpu for r in each], 3),
        row("CPU seconds, from the index", [r.from_index.cpu for r in each], 3),
        row("Peak MiB, llvm-symbolizer", [r.llvm.mib for r in each], 0),
        row("Peak MiB, from DWARF", [r.dwarf.mib for r in each], 0),
        row("Peak MiB, from the index", [r.from_index.mib for r in each], 0),
        row("CPU, DWARF / llvm (0.5)", [r.dwarf.cpu / r.llvm.cpu for r in each], 2),
        row("Memory, DWARF / llvm (0.5)", [r.dwarf.mib / r.llvm.mib for r in each], 2),
        row("CPU, index / DWARF (0.2)", [r.from_index.cpu / r.dwarf.cpu for r in each], 2),
        row("The same, in the library alone", [r.index_calls / r.dwarf_calls for r in each], 2),
        ["MiB of the index", *(f"{r.index_bytes / 2**20:.1f}" for r in each), ""],
        row("CPU seconds to make it", [r.indexing.cpu for r in each], 1),
        row("Peak MiB to make it", [r.indexing.mib for r in each], 0)])


def main() -> None:
    def absolute(text: str) -> pathlib.Path:
        return pathlib.Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=absolute, default=".", help="the build folder")
    parser.add_argument("--folder", type=absolute, default="binaries",
                        help="holds NAME/program; missing ones are downloaded or built")
    parser.add_argument("--binaries", nargs="+", default=BINARIES, metavar="NAME")
    parser.add_argument("--symbolizer", default="llvm-symbolizer")
    parser.add_argument("--repeats", type=int, default=3, help="turns; the best run counts")
    parser.add_argument("--show", type=int, default=0, help="print so many disagreements of each")
    options = parser.parse_args()
    results = {}
    for name in options.binaries:
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=options.build) as cache:
            results[name] = run(Binary(options.folder, name), options, pathlib.Path(cache))
    print_results(results)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {str(error)[-500:]}")
