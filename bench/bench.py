# SPDX-License-Identifier: MIT
"""Record real workloads, and measure unwcore beside perf script, samply import and cat."""
from __future__ import annotations

import argparse
import collections
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
from typing import Callable

import chains
import measure
import precise
import report
from recordings import APART, WORKLOADS, record
from report import progress
from reshape import reshape
from speed import Speed
from tools import UNLIMITED_SECONDS, Tools, newer_perf, perf_script

SOURCE = pathlib.Path(__file__).resolve().parents[1]
CUTS = {"clang32k": (8192, "95, 0.5"), "node": (2048, "-, 1")}
# Variants of workloads/handlers.c, whose dumps are cut to 8 KiB. Only the last can be stitched.
HANDLERS = ["LAYERS=0", "LAYERS=3", "PHASE=200", "ONE_IN=25", "THREADS=3", "ONE_SITE=1",
            "INDIRECT=1", "RECURSIVE=1", "VARIED=1", "SEEN_ONE_IN=100", "ONE_CALLER=1"]
STARTUP_REPEATS = 30


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: pathlib.Path) -> None:
        self.options = options
        self.scratch = scratch
        self.unwcore = measure.real_program(options.build / "unwcore")
        self.profile = scratch / "samply.json"
        self.tools = Tools(self.unwcore, self.profile, options.timeout)
        needs = {**WORKLOADS, **APART}
        self.all_names = [name for name in options.workloads
                          if self.path(name).exists() or shutil.which(needs[name])]
        self.names = [name for name in self.all_names if name in WORKLOADS]
        for name in set(options.workloads) - set(self.all_names):
            progress(f"leaving out {name}: {needs[name]} is not installed")

    def path(self, name: str) -> pathlib.Path:
        return pathlib.Path(self.options.recordings, f"{name}.data")

    def recording(self, name: str) -> pathlib.Path:
        return record(pathlib.Path(self.options.recordings), name)

    def speed(self) -> None:
        perfs = [self.tools.perf] if self.tools.perf else []
        newer = self.options.newer_perf
        if perfs and newer is None:
            newer = newer_perf(pathlib.Path(self.options.recordings, "newer-perf"))
        if perfs and newer:
            perfs.append(perf_script(newer, self.options.timeout, "--inline"))
        Speed(self.tools, perfs, self.scratch, self.options.repeats).run(
            {name: self.recording(name) for name in self.all_names})

    def answers(self) -> None:
        """A diff is of a recording with itself, so its inputs cost twice one `folded`."""
        rows: dict[str, list[str]] = collections.defaultdict(list)
        for name in self.names:
            path = str(self.recording(name))
            progress(f"timing the answers for {name}")
            commands = {"report (target 1.2)": (["report", path], 1),
                        "report --json": (["report", "--json", path], 1),
                        "diff (target 1.2)": (["diff", path, path], 2),
                        "flamegraph": (["replay", "--format", "flamegraph", path], 1),
                        "firefox": (["replay", "--format", "firefox", path], 1)}
            folded, *costs = measure.best(
                [self.tools.named.on(pathlib.Path(path)),
                 *(([self.unwcore, *words], UNLIMITED_SECONDS)
                   for words, _ in commands.values())],
                self.options.repeats)
            for (label, (_, inputs)), cost in zip(commands.items(), costs):
                rows[label].append(f"{cost.cpu / (inputs * folded.cpu):.2f}")
        report.table("CPU over that of folded on the inputs", self.names,
                     [[label, *row] for label, row in rows.items()])

    def startup(self) -> None:
        recording = SOURCE / "testdata/samples.bin"
        # Without the wrapper that measures memory, which would cost as much as the replay.
        tools = [tool for tool in (self.tools.script, self.tools.perf) if tool]
        costs = measure.best([tool.on(recording) for tool in tools], STARTUP_REPEATS, lean=True)
        report.table("Start-up on samples.bin", ["CPU ms", "wall ms", "wall / unwcore (target 5)"],
                     [[tool.label, f"{1000 * cost.cpu:.1f}", f"{1000 * cost.wall:.1f}",
                       f"{cost.wall / costs[0].wall:.1f}"] for tool, cost in zip(tools, costs)])

    def scale(self) -> None:
        rows = []
        longer = self.scratch / "longer.data"
        for name in (name for name in self.names if name in ("python", "make")):
            progress(f"repeating {name} ten times")
            reshape(self.recording(name), longer, copies=10)
            commands = [self.tools.bare.on(recording) for recording in (self.path(name), longer)]
            costs = measure.best(commands, self.options.repeats)
            rows.append([name, *(cost.figure(key) for key in ("cpu", "mib") for cost in costs)])
            longer.unlink()
        report.table("Ten times the size", ["CPU seconds", "ten times", "peak MiB", "ten times"],
                     rows)

    def growth(self) -> None:
        """It builds its recordings with the tests' own module."""
        subprocess.run([sys.executable, "-B", SOURCE / "bench" / "scale.py", "--unwcore",
                        self.unwcore], check=True,
                       env={**os.environ, "PYTHONPATH": str(SOURCE / "tests" / "support"),
                            "TOP_BUILDDIR": str(self.options.build)})

    def roots(self) -> None:
        """A root is a place where unwcore ends complete chains."""
        rows: dict[str, list[str]] = collections.defaultdict(list)
        for name in self.names:
            recording = self.recording(name)
            progress(f"counting the roots of {name}")
            samples = complete = unstitched = 0
            roots = set()
            for chain in chains.replay(self.unwcore, recording):
                samples += 1
                if chain.complete:
                    complete += 1
                    unstitched += chain.unwound == len(chain.ips)
                    roots.add(chain.last)
            rows["unwcore"].append(report.percent(complete, samples))
            rows["unwcore, without stitching"].append(report.percent(unstitched, samples))
            peers = {}
            if self.tools.samply:
                measure.best([self.tools.samply.on(recording)], 1)
                peers["samply"] = chains.samply_roots(self.profile)
            if self.tools.perf:
                peers["perf"] = chains.perf_roots(recording)
            for peer, ends in peers.items():
                rows[peer].append(report.percent(chains.count_at(ends, roots), sum(ends.values())))
        report.table("% of chains that reach a root", self.names,
                     [[label, *row] for label, row in rows.items()])

    def stitching(self) -> None:
        """The share of exact chains is of those that the whole dump takes to a root."""
        rows = []
        cut = self.scratch / "cut.data"
        cuts = {name: CUTS[name] for name in self.names if name in CUTS}
        cuts.update({f"handlers-{variant}": (8192, "-, 1") for variant in HANDLERS})
        for name, (size, targets) in cuts.items():
            progress(f"cutting the dumps of {name}")
            reshape(self.recording(name), cut, dump_size=size)
            counts = chains.compare_cut(chains.replay(self.unwcore, self.path(name)),
                                        chains.replay(self.unwcore, cut))
            rows.append([f"{name} cut to {size} bytes",
                         report.percent(counts["stitched"], counts["samples"]),
                         report.percent(counts["exact"], counts["rooted"]),
                         report.percent(counts["wrong"], counts["samples"]), targets])
            cut.unlink()
        report.table("% of chains", ["stitched", "as from the whole dump", "with a wrong frame",
                                     "targets"], rows)

    def precise_speed(self, folder: pathlib.Path) -> None:
        names = precise.record(self.options.build, folder, [*precise.LARGE, precise.HELD_OUT])
        ours = self.tools.bare
        tools = [tool for tool in (ours, self.tools.samply, self.tools.perf_no_inline) if tool]
        rows, ratios = [], []
        for case, title in {"none": "no skew", **precise.CASES}.items():
            progress(f"timing {title}")
            costs = {name: dict(zip(tools, measure.best(
                [tool.on(folder / f"{name}.{case}.data") for tool in tools],
                self.options.repeats))) for name in names}
            rows += [[f"{title}: {tool.label}",
                      *(costs[name][tool].figure("cpu") for name in names),
                      f"{max(costs[name][tool].mib for name in names):.0f}"] for tool in tools]
            for peer in tools[1:]:
                ratio = {name: costs[name][peer].cpu / costs[name][ours].cpu for name in names}
                mean = statistics.geometric_mean(ratio[name] for name in names
                                                 if name in precise.LARGE)
                ratios.append([f"{title}: {peer.label}",
                               *(f"{ratio[name]:.2f}" for name in names), f"{mean:.2f}",
                               str(precise.SPEED_TARGETS.get(case, "-"))
                               if peer == self.tools.samply else "-"])
        report.table("CPU seconds, with simulated skew", [*names, "peak MiB"], rows)
        report.table("Their CPU over unwcore's",
                     [*names, f"geometric mean without {precise.HELD_OUT}", "target"], ratios)

    def precise_accuracy(self, folder: pathlib.Path) -> None:
        rows = []
        for row in precise.ROWS:
            row = row._replace(programs=precise.record(self.options.build, folder, row.programs))
            if not row.programs:
                continue
            judge = precise.Judge(self.options.build, folder, row)
            tallies, unrepaired = judge.trial(), judge.trial("unrepaired")
            judge.close()
            whole = precise.total(tallies)
            gain = min(ours.percent("right") - plain.percent("right")
                       for ours, plain in zip(tallies, unrepaired))
            rows.append([f"{row.label}: {precise.CASES[row.case]}",
                         *(f"{whole.percent(kind):.2f}"
                           for kind in ("right", "silent", "inferred")),
                         ", ".join(str(target or "-") for target in row[3:6]),
                         f"{precise.total(unrepaired).percent('right'):.2f}", f"{gain:.2f}",
                         f"{whole.slowest / 1000:.1f}"])
        report.table("% of chains, with simulated skew",
                     ["right", "silent", "inferred", "targets", "right unrepaired",
                      "least gain of a program", "slowest sample, ms"], rows)

    def skewed(self) -> None:
        folder = pathlib.Path(self.options.recordings, "precise")
        self.precise_speed(folder)
        self.precise_accuracy(folder)

    def library(self) -> None:
        def row(label: str, *arguments: str) -> list[str]:
            return [label, *subprocess.run([self.options.build / "bench/warm", *arguments],
                                           stdout=subprocess.PIPE, text=True,
                                           check=True).stdout.split()]

        rows = [row(name, str(self.recording(name))) for name in self.names]
        rows += [row(pathlib.Path(recording).name, recording, sysroot)
                 for recording, sysroot in self.options.foreign]
        report.table("Warm unwinding, ns", ["unwcore in step, a frame", "alone, a sample",
                                            "a frame", "libunwind, a sample",
                                            "a frame", "ratio by frame (target 20)"], rows)


PARTS: dict[str, Callable[[Bench], None]] = {
    "speed": Bench.speed, "answers": Bench.answers, "startup": Bench.startup,
    "library": Bench.library, "scale": Bench.scale, "growth": Bench.growth, "roots": Bench.roots,
    "stitching": Bench.stitching, "precise": Bench.skewed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: pathlib.Path(text).resolve(), default=".",
                        help="the build folder")
    parser.add_argument("--recordings", default="recordings",
                        help="a folder of NAME.data; missing ones are recorded (about 5 GB)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--workloads", nargs="+", choices=[*WORKLOADS, *APART],
                        default=[*WORKLOADS, *APART])
    parser.add_argument("--repeats", type=int, default=10, help="turns; the best run counts")
    parser.add_argument("--timeout", type=float, default=20,
                        help="seconds after which a timed perf is stopped; 0 leaves perf out")
    parser.add_argument("--newer-perf", metavar="PROGRAM",
                        help="a second perf for the speed part, or '' for none; by default Debian "
                             "unstable's is unpacked beside the recordings")
    parser.add_argument("--foreign", nargs=2, action="append", default=[],
                        metavar=("RECORDING", "SYSROOT"),
                        help="one more recording for the library part, such as one from ARM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=options.build) as scratch:
        bench = Bench(options, pathlib.Path(scratch))
        for part in options.parts:
            PARTS[part](bench)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
