# SPDX-License-Identifier: MIT
"""What the tests of saved files share."""
import functools
import json
import unittest

import harness
import recorder

CONTAINER = ("unshare", "--map-root-user", "--mount", "--pid", "--fork")
USER_MODE = ("-e", "cpu-clock:u")  # which spares each new cache a copy of kallsyms
# Waits until the recorder has saved a file that matches $1 or $2, in the cache $CACHE.
AWAIT = ('saved() { until [ -n "$(find "$CACHE" -path "$1" -o -path "$2")" ]; do sleep 0.01; done; '
         '}; ')


@functools.cache
def need_namespaces():
    harness.need("unshare", "mount")
    if harness.run(*CONTAINER, "mount", "-t", "tmpfs", "none", "/tmp", status=None).returncode:
        raise unittest.SkipTest("this machine does not permit namespaces")


@functools.cache
def compiler():
    return harness.compile_program(harness.scratch() / "compiler", "-O1", "-Wl,--build-id",
                                   recorder.HERE / "compiler.c")


class Recording:
    """A run of `unwcore record` with a cache of its own, unless one is given."""

    def __init__(self, *command, name="perf.data", cache=None, flags=USER_MODE, **options):
        self.cache = cache or harness.scratch()
        self.output, self.done = recorder.record(
            "--buildid-dir", self.cache, "-F", 1999, *flags, "--", *command, name=name,
            env={"CACHE": str(self.cache)}, **options)

    def replay(self):
        return harness.replay(self.output, "--buildid-dir", self.cache)

    def samples(self):
        if self.output.suffix != ".jsonl":
            return self.replay()
        return [json.loads(line) for line in self.output.read_text().splitlines()]


class CompilerRecording(Recording):
    """Each run of compiler.c in the command is kept alive until the recorder has seen it."""

    def __init__(self, *command, name="perf.data", cache=None):
        recorder.need_perf_events()
        self.cache = cache or harness.scratch()
        self.output = harness.scratch() / name
        self.folder = harness.scratch()
        self.pids = []
        earlier = self.count_saved()
        with recorder.started(harness.UNWCORE, "record", "--buildid-dir", self.cache, "-F", 1999,
                              *USER_MODE, "-o", self.output, "--", *command,
                              cwd=self.folder) as process:
            for line in process.stdout:
                self.pids.append(int(line))
                harness.wait_for(lambda: max(self.count_saved() - earlier,
                                             self.count_written()) >= len(self.pids))
                print(file=process.stdin, flush=True)
            self.messages = process.communicate()[1]
            assert process.returncode == 0, self.messages

    def count_saved(self):
        return sum(path.suffix in (".map", ".dump") for path in self.cache.glob("unwcore-1/*/*/*"))

    def count_written(self):
        """Only a perf.data shows its mappings while it is written."""
        return self.output.read_bytes().count(b"//anon\0") if self.output.exists() else 0


def leaves(samples):
    return {name for sample in samples for name in harness.symbols(sample)[:1]}
