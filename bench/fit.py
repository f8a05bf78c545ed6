# SPDX-License-Identifier: MIT
"""Fit the weights of the repair of skew to stepped truth, and rewrite skew/weights.def.

The loss is a sum of squares: for each row of programs, its wrong, silent and inferred chains and
the work of its search, each over what the row is allowed. One weight at a time is moved for as long
as that lowers the loss. The work is counted and not timed, so a fit can be repeated.
"""
from __future__ import annotations

import argparse
import concurrent.futures
import math
import os
import pathlib
import re
import subprocess
import sys

import precise
from precise import Judge, Row

WEIGHTS = pathlib.Path(__file__).resolve().parents[1] / "libunwcore/skew/weights.def"
WEIGHT = re.compile(r"^UWC_WEIGHT\((\w+), (-?\d+)\)", re.MULTILINE)
# For each sample: about what the speed targets leave room for.
ALLOWED_WORK = {"after": 20, "mostly": 20, "late12": 90, "skid12": 90, "late40": 2000}
# The targets of `make accuracy`, by case.
SMALL_TARGETS = {"after": (99.5, 0.1, 8), "late12": (98, 0.25, 20), "skid12": (99, 0.15, 18),
                 "late40": (90, 0.5, 45)}
# Other recordings give other figures, so only this share of each allowance is to be used.
MARGIN = 0.9
# How much more a figure counts beyond that. Silent chains count twice as much again.
MISS_FACTOR = 10
# A smaller gain is as likely to be the luck of these samples.
LEAST_GAIN = 0.02


def loss_of(row: Row, tally: precise.Tally) -> float:
    figures = [(100 - tally.percent("right"), row.right and 100 - row.right, MISS_FACTOR),
               (tally.percent("silent"), row.silent, 2 * MISS_FACTOR),
               (tally.percent("inferred"), row.inferred, MISS_FACTOR)]
    shares = [(figure / allowed / MARGIN, factor) for figure, allowed, factor in figures if allowed]
    work = tally.work / tally.samples / ALLOWED_WORK[row.case]
    # The speed targets are for the large programs.
    return (sum(min(share, 1) ** 2 + factor * math.log(max(share, 1))
                for share, factor in shares)
            + (work ** 2 if row.programs == precise.LARGE else work / 10))


def loss(judges: list[Judge], weights: dict[str, int]) -> float:
    words = " ".join(f"{name}={value}" for name, value in weights.items())
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(lambda judge: loss_of(judge.row, precise.total(judge.trial(words))),
                            judges))


def write(weights: dict[str, int]) -> None:
    WEIGHTS.write_text(WEIGHT.sub(lambda line: f"UWC_WEIGHT({line[1]}, {weights[line[1]]})",
                                  WEIGHTS.read_text()))


def descend(judges: list[Judge], names: list[str], steps: list[int]) -> None:
    weights = {name: int(value) for name, value in WEIGHT.findall(WEIGHTS.read_text())}
    least = loss(judges, weights)
    print(f"loss {least:.2f}", flush=True)
    for step in steps:
        for name in names or list(weights):
            start = weights[name]
            for change in -step, step:
                while (tried := loss(judges, {**weights, name: weights[name] + change})) \
                        < least - LEAST_GAIN:
                    weights[name] += change
                    least = tried
                if weights[name] != start:
                    print(f"loss {least:.2f}: {name} {start} to {weights[name]}", flush=True)
                    write(weights)
                    break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: pathlib.Path(text).resolve(), default=".",
                        help="the build folder")
    parser.add_argument("--recordings", type=pathlib.Path, default="recordings/precise",
                        help="a folder for those of large programs; missing ones are recorded")
    parser.add_argument("--small", type=pathlib.Path, required=True,
                        help="the folder that accuracy.py --keep has filled")
    parser.add_argument("--steps", type=int, nargs="+", default=[16, 6],
                        help="for each pass over the weights, how far one is moved at a time")
    parser.add_argument("--weights", nargs="+", default=[], help="fit only these")
    options = parser.parse_args()
    small = sorted(path.name.partition(".")[0] for path in options.small.glob("*.late40.data"))
    judges = [Judge(options.build, options.small, Row("small", small, case, *targets))
              for case, targets in reversed(SMALL_TARGETS.items())]
    # An embedder that measures nothing has to get by with a long skid and with a short one.
    judges.insert(0, Judge(options.build, options.small,
                           Row("small", small, "late40", *SMALL_TARGETS["late40"], "unmeasured")))
    unmeasured = Row("recursion", precise.RECURSIONS, "mostly", 98, words="unmeasured")
    for row in [*precise.ROWS, unmeasured]:
        if precise.HELD_OUT not in row.programs:
            programs = precise.record(options.build, options.recordings, row.programs)
            if programs != row.programs:
                raise OSError(f"not all of {row.label} is installed")
            judges.append(Judge(options.build, options.recordings, row))
    descend(judges, options.weights, options.steps)
    for judge in judges:
        judge.close()


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"fit: {error}")
