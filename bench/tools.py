# SPDX-License-Identifier: MIT
"""The commands that are compared: unwcore's, and those of the peers that are installed."""
from __future__ import annotations

import pathlib
import shutil
import subprocess
from typing import NamedTuple

from report import progress

# perf otherwise cuts chains at 127 frames. No chain of the workloads reaches this.
PERF_MAX_STACK = 512
UNLIMITED_SECONDS = 3600


class Tool(NamedTuple):
    label: str
    words: tuple[str, ...]  # they lack only the recording
    timeout: float = UNLIMITED_SECONDS

    def on(self, recording: pathlib.Path) -> tuple[list[str], float]:
        """What measure.best() takes."""
        return [*self.words, str(recording)], self.timeout


def version(program: str) -> str:
    return subprocess.run([program, "--version"], stdout=subprocess.PIPE, text=True,
                          check=True).stdout.split()[-1]


def newer_perf(folder: pathlib.Path) -> str | None:
    """Debian unstable's perf, which is unpacked into the folder if it is missing."""
    if not (folder / "perf").exists():
        progress("unpacking a newer perf")
        if subprocess.run([pathlib.Path(__file__).with_name("newer-perf"), folder]).returncode:
            progress("leaving out the newer perf: name one with --newer-perf")
            return None
    return str(folder / "perf")


def perf_script(program: str, timeout: float, *options: str) -> Tool:
    return Tool(" ".join(["perf", version(program), "script", *options]),
                (program, "script", *options, f"--max-stack={PERF_MAX_STACK}", "-i"), timeout)


class Tools:
    """A peer that is not installed is None, and so is perf if its timeout is 0."""

    def __init__(self, unwcore: str, samply_profile: pathlib.Path, perf_timeout: float) -> None:
        folded = (unwcore, "replay", "--format", "folded")
        self.cat = Tool("cat", ("cat",))
        self.bare = Tool("unwcore folded, no symbols", (*folded, "--no-symbols"))
        self.serial = Tool(f"{self.bare.label}, -j 1", (*self.bare.words, "-j", "1"))
        self.named = Tool("unwcore folded", folded)
        self.script = Tool("unwcore script", (unwcore, "replay"))
        self.samply = self.perf = self.perf_no_inline = None
        if shutil.which("samply"):
            self.samply = Tool(f"samply {version('samply')} import",
                               ("samply", "import", "--save-only", "-o", str(samply_profile)))
        if shutil.which("perf") and perf_timeout:
            self.perf = perf_script("perf", perf_timeout, "--inline")
            self.perf_no_inline = perf_script("perf", perf_timeout, "--no-inline")
