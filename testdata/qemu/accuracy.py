#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Print how well unwcore unwinds programs stepped under qemu-user, for each way to build them."""
from __future__ import annotations

import argparse
import fnmatch
import pathlib
import shutil
import subprocess
import sys
import tempfile

import builds

sys.path.insert(0, str(builds.HERE.parent))
import score  # noqa: E402

# Every address once, so that a rare prologue counts as much as a hot loop.
EACH_ADDRESS = ["--visits", "1"]
# Evenly over the executed instructions, as a profiler samples.
EVENLY = ["--period", "50"]
STEPPING = ["--interrupt", "2000", "--dump-size", "16384"]


def measure(options: argparse.Namespace, build: builds.Build,
            program: pathlib.Path) -> score.Score:
    if not pathlib.Path(f"{program}.truth").exists():
        subprocess.run(build.compile_command(program), check=True)
        subprocess.run(build.step_command(program, "--stepper", str(program.parent / "stepper.so"),
                                          *(EVENLY if options.evenly else EACH_ADDRESS), *STEPPING),
                       check=True)
    done = subprocess.run([options.unwcore, "replay", "--quiet", "--format", "jsonl",
                           "--no-symbols", f"{program}.none.data"],
                          stdout=subprocess.PIPE, text=True, check=True)
    return score.score(score.Truth(f"{program}.truth"), score.read_chains(done.stdout))


def print_table(options: argparse.Namespace, folder: pathlib.Path) -> None:
    print(f"{'Stepped under qemu-user':28} samples    right    false   silent")
    for name, build in builds.HOSTED.items():
        if not fnmatch.fnmatch(name, options.only):
            continue
        if missing := [tool for tool in build.tools if not shutil.which(tool)]:
            print(f"{name:28} needs {', '.join(missing)}")
            continue
        result = measure(options, build, folder / (f"{name}-evenly" if options.evenly else name))
        print(f"{name:28} {len(result):7}",
              *(f"{result.percent(kind):7.2f}%" for kind in ("right", "false", "silent")),
              flush=True)
        if options.list:
            print(result.listing(options.list, 20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unwcore", help="the program to measure")
    parser.add_argument("--keep", metavar="DIR", help="keep the recordings here, and reuse them")
    parser.add_argument("--only", metavar="PATTERN", default="*", help="which builds")
    parser.add_argument("--evenly", action="store_true",
                        help="sample executed instructions at random, and not each address once")
    parser.add_argument("--list", choices=score.KINDS, help="show some samples of this kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(options.keep or scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print_table(options, folder)


if __name__ == "__main__":
    main()
