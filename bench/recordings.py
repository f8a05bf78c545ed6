# SPDX-License-Identifier: MIT
"""The recordings of real programs, which workloads/record makes."""
from __future__ import annotations

import pathlib
import subprocess

from report import progress

# Each workload, and the program that it needs.
WORKLOADS = {"python": "/usr/bin/python3", "clang8k": "clang++", "clang32k": "clang++",
             "make": "make", "node": "node", "rust": "rustc"}
# These are only timed, and count in no mean.
LARGE_CPP, COMPRESSED = "hotspot", "clang8k-z"
APART = {LARGE_CPP: "apt-get", COMPRESSED: "clang++"}


def record(folder: pathlib.Path, name: str) -> pathlib.Path:
    """The recording of a workload, which is made if it is missing."""
    path = folder / f"{name}.data"
    if not path.exists():
        progress(f"recording {name}")
        subprocess.run([pathlib.Path(__file__).with_name("workloads") / "record", folder, name],
                       check=True)
    return path
