# SPDX-License-Identifier: MIT
"""What the tests of `unwcore record` share."""
import contextlib
import functools
import os
import pathlib
import signal
import subprocess
import unittest

import harness

HERE = pathlib.Path(__file__).parent
DEPTH = 40
WAIT_SECONDS = 60


@functools.cache
def need_perf_events():
    done = harness.unwcore("record", "-o", harness.scratch() / "perf.data", "true", status=None)
    if "perf_event_paranoid is" in done.stderr or "perf_event_open" in done.stderr:
        raise unittest.SkipTest("this machine does not permit perf to record that")


@functools.cache
def workload():
    """The program of workload.c, in a folder that any user may read."""
    need_perf_events()
    folder = harness.scratch()
    folder.chmod(0o755)
    return harness.compile_program(folder / "workload", "-O1", "-g", "-pthread", "-Wl,--build-id",
                                   "-fomit-frame-pointer", HERE / "workload.c")


def record(*arguments, name="perf.data", **options):
    """Returns the output's path, and the finished process."""
    need_perf_events()
    output = harness.scratch() / name
    return output, harness.unwcore("record", "-o", output, *arguments, **options)


@contextlib.contextmanager
def started(*command, env=None, **options):
    """A process in a session of its own, with pipes. All of the session is killed afterwards."""
    for stream in ("stdin", "stdout", "stderr"):
        options.setdefault(stream, subprocess.PIPE)
    with subprocess.Popen([str(word) for word in command], text=True, start_new_session=True,
                          env={**os.environ, "HOME": str(harness.HOME), **(env or {})},
                          **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def spins(samples):
    """The samples that were taken in spin() itself."""
    return [sample for sample in samples if harness.symbols(sample)[:1] == ["spin"]]
