# SPDX-License-Identifier: MIT
"""Temporary folders for tests."""
import atexit
import pathlib
import shutil
import tempfile

PREFIX = "unwcore-test-"


def scratch():
    """A new folder that lasts until the test program ends."""
    path = pathlib.Path(tempfile.mkdtemp(prefix=PREFIX))
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path
