# SPDX-License-Identifier: MIT
"""Finds the programs that people read the outputs with, or skips the test."""
import os
import pathlib
import shutil
import unittest

import harness

REAL_HOME = os.environ.get("HOME", "")


def perl_script(name):
    """One of FlameGraph's scripts. Debian has flamegraph.pl in libdevel-nytprof-perl."""
    harness.need("perl")
    path = shutil.which(name) or pathlib.Path("/usr/share/perl5/Devel/NYTProf", name)
    if not os.path.exists(path):
        raise unittest.SkipTest(f"{name} is not installed")
    return ["perl", path]


def pprof():
    if shutil.which("pprof"):
        return "pprof"
    harness.need("go")
    # Go builds the tool on first use, which only its usual cache makes quick.
    found = harness.run("go", "tool", "-n", "pprof", env={"HOME": REAL_HOME}, status=None)
    if found.returncode:
        raise unittest.SkipTest("Go has no pprof")
    return found.stdout.strip()
