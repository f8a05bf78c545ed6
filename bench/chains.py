# SPDX-License-Identifier: MIT
"""Judges the chains of real recordings, for which there is no single-stepped truth."""
from __future__ import annotations

import collections
import json
import os
import pathlib
import re
import subprocess
from typing import Any, Iterator, NamedTuple

# A file's base name and an offset in a page: what every tool's form of an address has in common.
Place = tuple[str, int]
Roots = collections.Counter[Place]


class Chain(NamedTuple):
    ips: list[str]
    unwound: int  # how many of them were not stitched
    complete: bool
    last: Place


def place(path: str, addr: int) -> Place:
    return os.path.basename(path), addr & 0xfff


def lines_of(command: list[str]) -> Iterator[str]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
                          errors="replace") as child:
        yield from child.stdout or ()
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)


def replay(unwcore: str, recording: pathlib.Path) -> Iterator[Chain]:
    for line in lines_of([unwcore, "replay", "--format", "jsonl", "--no-symbols", str(recording)]):
        sample = json.loads(line)
        frames = sample["frames"]
        last = frames[-1] if frames else {"ip": "0"}
        yield Chain([frame["ip"] for frame in frames],
                    sum(frame["method"] != "stitched" for frame in frames),
                    sample["end"] == "complete",
                    place(last.get("module") or "", int(last["ip"], 16)))


def script_frames(command: list[str], seconds: float, samples: int) -> list[int]:
    """The number of frames, inline ones included, in the first samples that are printed in time.

    perf prints -1 where it cannot go on, which is no frame.
    """
    counts = []
    frames = 0
    with subprocess.Popen(["timeout", str(seconds), *command], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as child:
        for line in child.stdout or ():
            frames += line.startswith(b"\t") and not line.startswith(b"\tffffffffffffffff")
            if line == b"\n":
                counts.append(frames)
                frames = 0
            if len(counts) == samples:
                break
        child.terminate()
    return counts


def perf_roots(recording: pathlib.Path) -> Roots:
    """Where perf's chains end."""
    roots: Roots = collections.Counter()
    last = ""
    for line in lines_of(["perf", "script", "-i", str(recording), "-F", "tid,ip,dso", "--no-inline",
                          "--max-stack", "4096"]):
        if line.startswith("\t") and not line.startswith("\tffffffffffffffff"):
            last = line
        elif line == "\n":
            match = re.match(r"\s*(\w+) .*?\((.*)\)", last)
            roots[place(match[2], int(match[1], 16)) if match else ("", 0)] += 1
            last = ""
    return roots


def samply_roots(profile_path: pathlib.Path) -> Roots:
    """Where the chains in samply's Firefox profile end."""
    with open(profile_path) as text:
        profile = json.load(text)

    def place_of(thread: Any, frame: int) -> Place | None:
        resource = thread["funcTable"]["resource"][thread["frameTable"]["func"][frame]]
        if resource < 0:
            return None
        library = profile["libs"][thread["resourceTable"]["lib"][resource]]
        return place(library["name"], thread["frameTable"]["address"][frame])

    roots: Roots = collections.Counter()
    for thread in profile["threads"]:
        outermost: list[Place | None] = []
        for prefix, frame in zip(thread["stackTable"]["prefix"], thread["stackTable"]["frame"]):
            outermost.append(place_of(thread, frame) if prefix is None else outermost[prefix])
        roots.update((None if stack is None else outermost[stack]) or ("", 0)
                     for stack in thread["samples"]["stack"])
    return roots


def count_at(ends: Roots, roots: set[Place]) -> int:
    """How many chains end at one of the roots. Other tools subtract one from return addresses."""
    return sum(count for (name, offset), count in ends.items()
               if (name, offset) in roots or place(name, offset + 1) in roots)


def compare_cut(whole: Iterator[Chain], cut: Iterator[Chain]) -> collections.Counter[str]:
    """Counts the chains from cut dumps against those that were unwound from the whole ones."""
    counts: collections.Counter[str] = collections.Counter()
    for reference, chain in zip(whole, cut):
        known = reference.ips[:reference.unwound]
        rooted = reference.complete and known == reference.ips
        counts["samples"] += 1
        counts["stitched"] += chain.unwound < len(chain.ips)
        counts["rooted"] += rooted
        counts["exact"] += rooted and chain.ips == known
        counts["wrong"] += (chain.ips[:len(known)] != known[:len(chain.ips)]
                            or rooted and len(chain.ips) > len(known))
    return counts
