# SPDX-License-Identifier: MIT
"""Builds and records loader.c and outer.c, whose true chain is always leaf, middle, outer, main."""
import contextlib
import functools
import json
import os
import subprocess
import unittest

import harness

HERE = harness.SOURCE / "tests/find"
CHAIN = ["leaf", "middle", "outer", "main"]
LIBRARY = ("-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-Wl,-e,outer")
OTHER_BUILD = "-DLEAF=never_ran"


def folder():
    return harness.scratch().resolve()


@functools.cache
def program(*flags):
    """It is shared, so copy it before changing it."""
    harness.need_x86_64()
    return harness.compile_program(folder() / "loader", "-O1", "-g", "-D_GNU_SOURCE",
                                   "-Wl,--build-id", *flags, HERE / "loader.c", HERE / "outer.c",
                                   "-ldl")


@functools.cache
def library(*flags):
    return harness.compile_program(folder() / "libouter.so", "-O1", "-g", "-Wl,--build-id",
                                   *LIBRARY, *flags, HERE / "outer.c")


def record(*command, flags=("-B",), **options):
    """By default the recording has no build-ids, as with -z or a pipe."""
    return harness.record(folder() / "perf.data", *command, flags=("-N", *flags), cwd=folder(),
                          **options)


@contextlib.contextmanager
def lingering(*command):
    """A loader that is set up and still runs."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder(),
                          env={**os.environ, "LINGER": "1"}) as process:
        try:
            if not process.stdout.readline():
                raise AssertionError(f"{command} did not start")
            yield process
        finally:
            process.kill()


def attach(process, *flags):
    """Records until the process has had a twentieth of a second of CPU time."""
    wait = ('used() { cut -d" " -f14 /proc/$0/stat; }; end=$(($(used) + 5)); '
            'while [ "$(used)" -lt $end ]; do sleep 0.02; done')
    return record("sh", "-c", wait, process.pid, flags=(*flags, "-p", process.pid))


def replay(data, *arguments):
    done = harness.unwcore("replay", "--format=jsonl", *arguments, data)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def leaves(samples):
    return {name for sample in samples for name in harness.symbols(sample)[:1]}


class Case(unittest.TestCase):
    def assert_whole(self, result, leaf="leaf"):
        """Returns the samples in the leaf, which all have the true chain."""
        samples, messages = result
        hot = [sample for sample in samples if harness.symbols(sample)[:1] == [leaf]]
        self.assertGreater(len(hot), 5, messages)
        for sample in hot:
            self.assertEqual((harness.symbols(sample)[:4], sample["end"]),
                             ([leaf, *CHAIN[1:]], "complete"))
        return hot

    def assert_unused(self, result, *words):
        samples, messages = result
        self.assertGreater(len(samples), 5)
        self.assertFalse(leaves(samples) & {"leaf", "never_ran"})
        for word in words:
            self.assertIn(str(word), messages)
