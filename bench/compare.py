# SPDX-License-Identifier: MIT
"""Compare every output of two builds of unwcore, byte for byte. This is the check of a refactoring.

The recordings are the demo, the ARM fixtures, the stepped cases and those of the benchmark.
"""
from __future__ import annotations

import argparse
import concurrent.futures
import functools
import hashlib
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from typing import Iterator, NamedTuple

import precise
import recordings

SOURCE = pathlib.Path(__file__).resolve().parents[1]
# In a command, this stands for a folder of the build's own, whose files are compared too.
SCRATCH = "SCRATCH"
COMMANDS = [
    "replay --format jsonl --no-symbols",
    "replay --format jsonl --lines -j 3",
    "replay --format script",
    "replay --format script --no-inline --no-demangle --strict -j 1",
    "replay --format folded --annotate",
    "replay --format folded --no-symbols --no-stitch --skew none --weight samples",
    f"replay --lines -o {SCRATCH}/profile.pb.gz",
    f"replay -o {SCRATCH}/flame.svg",
    f"replay -o {SCRATCH}/small.data",
    f"replay --format folded --no-symbols --cache-dir {SCRATCH}",
    "stats",
    "stats --json",
    "verify",
    *(f"explain --sample {number}" for number in (0, 41, 97)),
]


class Recording(NamedTuple):
    path: pathlib.Path
    options: list[str]


def stepped(folder: pathlib.Path) -> Iterator[Recording]:
    for path in sorted(folder.glob("*.data")):
        yield Recording(path, ["--buildid-dir", str(folder / "buildid")])


def all_recordings(build: pathlib.Path, folder: pathlib.Path) -> Iterator[Recording]:
    """Makes those that are missing from the folder."""
    yield Recording(SOURCE / "testdata/samples.bin", [])
    with tarfile.open(SOURCE / "testdata/qemu/fixtures.tar.xz") as archive:
        if not (folder / "arm").exists():
            archive.extractall(folder / "arm")
    for path in sorted((folder / "arm").glob("*.data")):
        yield Recording(path, ["--sysroot", str(path.parent)])
    if not (folder / "small").exists():
        subprocess.run(["make", "-s", "-C", build, "accuracy",
                        f"ACCURACY_FLAGS=--scale 0.4 --seed 2 --keep {folder / 'small'}"],
                       check=True)
    yield from stepped(folder / "small")
    precise.record(build, folder / "precise",
                   sorted({name for row in precise.ROWS for name in row.programs}))
    yield from stepped(folder / "precise")
    for name, program in recordings.WORKLOADS.items():
        if shutil.which(program):
            yield Recording(recordings.record(folder, name), [])


def outcome(unwcore: pathlib.Path, arguments: list[str]) -> dict[str, object]:
    """The status, and a hash of each thing that the command wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        # Hints repeat the command's name, so both builds get the same one.
        done = subprocess.run(
            ["unwcore", *(word.replace(SCRATCH, scratch) for word in arguments)],
            executable=unwcore, capture_output=True)
        written = {"standard output": done.stdout,
                   "standard error": done.stderr.replace(scratch.encode(), b"")}
        for path in pathlib.Path(scratch).rglob("*"):
            if path.is_file():
                written[str(path.relative_to(scratch))] = path.read_bytes()
    return {"status": done.returncode,
            **{name: hashlib.sha1(data).digest() for name, data in written.items()}}


def differences(old: pathlib.Path, new: pathlib.Path, arguments: list[str]) -> list[str]:
    before, after = outcome(old, arguments), outcome(new, arguments)
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=pathlib.Path, help="the other build's folder")
    parser.add_argument("new", type=pathlib.Path, help="this build's folder")
    parser.add_argument("--recordings", type=lambda text: pathlib.Path(text).resolve(),
                        default="build/recordings", help="missing ones are recorded (about 7 GB)")
    parser.add_argument("--only", default="", metavar="REGEX",
                        help="run only the command lines in which this is found")
    options = parser.parse_args()
    cases = [[*command.split(), *recording.options, str(recording.path)]
             for recording in all_recordings(options.new, options.recordings)
             for command in COMMANDS]
    cases = [case for case in cases if re.search(options.only, " ".join(case))]
    compare = functools.partial(differences, options.old / "unwcore", options.new / "unwcore")
    differing = 0
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        for case, names in zip(cases, pool.map(compare, cases)):
            if names:
                differing += 1
                print(f"unwcore {' '.join(case)}: other {', '.join(names)}", flush=True)
    print(f"{len(cases) - differing} commands gave the same, {differing} did not")
    sys.exit(differing > 0 or not cases)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
