# SPDX-License-Identifier: MIT
"""Measure what the repair of skew costs, on the same samples with and without skew."""
from __future__ import annotations

import argparse
import pathlib
import subprocess
import sys
import tempfile

import accuracy
import measure
import report
import score
from reshape import reshape

PROGRAMS = "perl", "g++-O2"
CASES = {"none": "No skew", "after": "One instruction late", "late12": "1 to 12 late"}
COPIES = 10
TURNS = 5


def rows_of(study: accuracy.Study, subject: accuracy.Subject) -> list[list[str]]:
    """What the further copies of a recording add is the cost of its samples in known code."""
    replay = [measure.real_program(study.options.build / "unwcore"), "replay", "-j", "1",
              "--format", "folded", "--no-symbols", *study.cache]
    commands = []
    study.step(subject, list(CASES))
    for case in CASES:
        recording = study.folder / f"{subject.name}.{case}.data"
        reshape(recording, recording.with_suffix(".long"), copies=COPIES)
        commands += [([*replay, str(recording.with_suffix(suffix))], 3600.0)
                     for suffix in (".data", ".long")]
    seconds = [cost.cpu for cost in measure.best(commands, TURNS, lean=True)]
    samples = len(score.Truth(study.folder / f"{subject.name}.truth").samples)
    return [[f"{subject.name}, {label}", str(samples), f"{1e3 * short:.0f}",
             f"{1e6 * (long - short) / (COPIES - 1) / samples:.1f}"]
            for label, short, long in zip(CASES.values(), seconds[::2], seconds[1::2])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: pathlib.Path(text).resolve(), default=".",
                        help="the build folder")
    parser.set_defaults(scale=1, seed=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=options.build) as scratch:
        study = accuracy.Study(options, pathlib.Path(scratch))
        report.table("CPU of a replay, with simulated skew",
                     ["samples", "ms", "µs for each further sample"],
                     [row for subject in accuracy.subjects(study.folder)
                      if subject.name in PROGRAMS for row in rows_of(study, subject)])


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"repair: {error}")
