# SPDX-License-Identifier: MIT
"""Lets all test files, and the suites of two builds, compile and step each program only once.

Programs and their ground truth do not depend on the build under test. CI names a new folder for
them in UNWCORE_TEST_REUSE. Without that, each request is met afresh.
"""
import fcntl
import hashlib
import os
import pathlib
import shutil

from scratch import scratch

ROOT = os.environ.get("UNWCORE_TEST_REUSE")


def folder(key, fill):
    """A folder that `fill(folder)` has filled for this key, which the caller only reads."""
    if not ROOT:
        path = scratch()
        fill(path)
        return path
    name = repr([*map(str, key)])
    path = pathlib.Path(ROOT, hashlib.sha256(name.encode()).hexdigest()[:20])
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.with_suffix(".done").exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            fill(path)
            path.with_suffix(".done").touch()
    return path


def copy(key, fill):
    """The same as a folder of the caller's own."""
    path = folder(key, fill)
    if not ROOT:
        return path
    return shutil.copytree(path, scratch(), symlinks=True, dirs_exist_ok=True)
