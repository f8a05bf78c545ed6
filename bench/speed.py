# SPDX-License-Identifier: MIT
"""Times unwcore beside its peers on the real recordings, and prints each ratio with its target."""
from __future__ import annotations

import pathlib
import shutil
import statistics
from typing import NamedTuple

import chains
import compressed
import measure
import report
from measure import Cost
from recordings import APART, COMPRESSED, LARGE_CPP
from report import progress
from tools import Tool, Tools

# unwcore takes several times as long on large DWARF, so perf gets as much more time.
LARGE_CPP_PATIENCE = 4
# Frames are counted in so many of the first samples, or in those that perf prints in this time.
COUNTED_SAMPLES, COUNTING_SECONDS = 2000, 4


class Ratio(NamedTuple):
    label: str
    dividends: list[Tool]  # the cheapest counts
    divisor: Tool
    field: str  # of Cost
    target: str


def bounded(value: float, is_lower_bound: bool) -> str:
    return ">" * is_lower_bound + f"{value:.2f}"


class Speed:
    def __init__(self, tools: Tools, perfs: list[Tool], scratch: pathlib.Path,
                 repeats: int) -> None:
        self.tools = tools
        self.perfs = perfs
        self.scratch = scratch
        self.repeats = repeats
        self.samply = [tools.samply] if tools.samply else []
        # cat is first, to bring the file into the page cache.
        self.timed = [tools.cat, tools.bare, tools.serial, tools.named, tools.script, *self.samply,
                      *perfs]
        self.costs: dict[str, dict[Tool, Cost]] = {}

    def run(self, recordings: dict[str, pathlib.Path]) -> None:
        for name, path in recordings.items():
            progress(f"timing {name}")
            self.time(name, path)
        for title, field in ("CPU seconds", "cpu"), ("Wall seconds", "wall"), ("Peak MiB", "mib"):
            report.table(title, list(self.costs),
                         [[tool.label, *(row[tool].figure(field) if tool in row else "-"
                                         for row in self.costs.values())]
                          for tool in self.timed])
        self.print_ratios()
        if self.perfs:
            self.print_frames(recordings)
        if COMPRESSED in recordings and shutil.which("zstd"):
            self.print_compression(recordings[COMPRESSED])

    def time(self, name: str, path: pathlib.Path) -> None:
        patience = LARGE_CPP_PATIENCE if name == LARGE_CPP else 1
        # samply 0.13 skips compressed records without a word, and so finds no samples.
        tools = [tool for tool in self.timed if name != COMPRESSED or tool not in self.samply]
        commands = [tool._replace(timeout=tool.timeout * patience).on(path) for tool in tools]
        self.costs[name] = dict(zip(tools, measure.best(commands, self.repeats)))

    def ratios(self) -> list[Ratio]:
        tools = self.tools
        ratios = []
        for samply in self.samply:
            ratios += [Ratio(f"CPU, {samply.label} / folded without symbols", [samply], tools.bare,
                             "cpu", "3 each, mean 5"),
                       Ratio(f"CPU, {samply.label} / folded with names", [samply], tools.named,
                             "cpu", "mean 3.5")]
        ratios += [Ratio(f"CPU, {perf.label} / script", [perf], tools.script, "cpu", "-")
                   for perf in self.perfs]
        if self.perfs:
            ratios.append(Ratio("CPU, the faster perf / script", self.perfs, tools.script, "cpu",
                                "mean 10"))
        return [*ratios,
                Ratio("CPU, folded without symbols / cat", [tools.bare], tools.cat, "cpu", "-"),
                Ratio("Wall, all cores / -j 1", [tools.bare], tools.serial, "wall",
                      "clang at most 0.65")]

    def quotient(self, ratio: Ratio, name: str) -> tuple[float, bool]:
        """The value, and whether it is only a lower bound."""
        costs = self.costs[name]
        least, stopped = min((getattr(costs[tool], ratio.field), costs[tool].stopped)
                             for tool in ratio.dividends)
        return least / getattr(costs[ratio.divisor], ratio.field), stopped

    def print_ratios(self) -> None:
        names = [name for name in self.costs if name not in APART]
        apart = [name for name in self.costs if name in APART]

        def mean(ratio: Ratio) -> str:
            values, bounds = zip(*(self.quotient(ratio, name) for name in names))
            return bounded(statistics.geometric_mean(values), any(bounds))

        def cells(ratio: Ratio, columns: list[str]) -> list[str]:
            return [ratio.label, *(bounded(*self.quotient(ratio, name))
                                   if ratio.dividends[0] in self.costs[name] else "-"
                                   for name in columns)]

        def peaks(columns: list[str]) -> list[str]:
            return ["Peak MiB without symbols",
                    *(self.costs[name][self.tools.bare].figure("mib") for name in columns)]

        if names:
            report.table("Ratios", [*names, "geometric mean", "target"],
                         [*([*cells(ratio, names), mean(ratio), ratio.target]
                            for ratio in self.ratios()), [*peaks(names), "", "at most 100"]])
        if apart:
            report.table("Ratios, apart from the means", apart,
                         [*(cells(ratio, apart) for ratio in self.ratios()), peaks(apart)])

    def print_frames(self, recordings: dict[str, pathlib.Path]) -> None:
        """A perf that prints fewer frames has done less work, which its ratio does not show."""
        rows = [[perf.label] for perf in self.perfs]
        for name, path in recordings.items():
            progress(f"counting the frames of {name}")
            ours = chains.script_frames(*self.tools.script.on(path), COUNTED_SAMPLES)
            for perf, row in zip(self.perfs, rows):
                theirs = chains.script_frames(perf.on(path)[0], COUNTING_SECONDS, COUNTED_SAMPLES)
                row.append(report.percent(sum(theirs), sum(ours[:len(theirs)]), digits=0))
        report.table("% of unwcore's frames, in the first samples", list(recordings), rows)

    def print_compression(self, path: pathlib.Path) -> None:
        """`zstd --test` discards what it decompresses. Its I/O threads would add to its cost."""
        payloads, plain = self.scratch / "payloads.zst", self.scratch / "plain.data"
        progress(f"timing the parts of {path.stem}")
        compressed.split(path, payloads, plain)
        zstd = Tool("zstd --test", ("zstd", "--quiet", "--test", "--no-asyncio"))
        replays = [self.tools.bare, self.tools.named]
        unpacking, *costs = measure.best(
            [zstd.on(payloads), *(tool.on(file) for tool in replays for file in (plain, path))],
            self.repeats)
        report.table(f"CPU seconds on {path.stem}",
                     [zstd.label, "replay of the plain one", "replay", "over their sum", "target"],
                     [[tool.label, *(cost.figure("cpu") for cost in (unpacking, without, whole)),
                       f"{whole.cpu / (unpacking.cpu + without.cpu):.2f}", "at most 1.3"]
                      for tool, without, whole in zip(replays, costs[::2], costs[1::2])])
        payloads.unlink()
        plain.unlink()
