# SPDX-License-Identifier: MIT
"""Builds and records spin.c, whose true chain is always leaf, mid, main."""
import json
import os
import pathlib
import shutil
import unittest

import harness

HERE = pathlib.Path(__file__).parent
CHAIN = ["leaf", "mid", "main"]
DEBUG_FRAME_ONLY = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


def build(path, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    return harness.compile_program(path, "-O2", "-g", "-Wl,--build-id", *flags, HERE / "spin.c")


def place(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


def by_id(tree, identifier, suffix=""):
    return tree / ".build-id" / identifier[:2] / (identifier[2:] + suffix)


def under(root, path):
    return root / path.relative_to("/")


class Recorded:
    """A recording of a program that has since left its path. `kept` is a copy of it."""

    def __init__(self, *flags, perf_flags=("-N", "--buildid-mmap"), env=None):
        self.path = build(harness.scratch().resolve() / "bin" / "spin", *flags)
        self.data = harness.record(harness.scratch() / "perf.data", self.path, flags=perf_flags,
                                   env=env)
        self.kept = place(self.path, harness.scratch() / "kept")
        # Or else a file that is put in its place may get its inode number.
        os.link(self.path, harness.scratch() / "inode")
        self.clear()

    def clear(self):
        shutil.rmtree(self.path.parent)
        self.path.parent.mkdir()

    def replay(self, *arguments, data=None, **options):
        """The samples taken in the program itself, and the messages."""
        return replay(data or self.data, self.path, *arguments, **options)


def replay(data, path, *arguments, **options):
    done = harness.unwcore("replay", "--format", "jsonl", *arguments, data, **options)
    samples = [json.loads(line) for line in done.stdout.splitlines()]
    return [sample for sample in samples if sample["frames"] and
            (sample["frames"][0].get("module") or "").startswith(str(path))], done.stderr


class Case(unittest.TestCase):
    def assert_unwinds(self, result):
        """Returns the samples in leaf, after checking that tables gave their callers."""
        samples, messages = result
        hot = [sample for sample in samples if harness.symbols(sample)[0] == "leaf"]
        self.assertGreater(len(hot), max(5, len(samples) * 0.8), messages)
        for sample in hot:
            self.assertEqual(harness.symbols(sample)[:3], CHAIN)
            methods = [frame["method"] for frame in sample["frames"] if not frame.get("inlined")]
            self.assertEqual(methods[:3], ["sample", "cfi", "cfi"])
        return hot

    def assert_refused(self, result, *words):
        """No name and no table may come from the wrong file, and the messages say why."""
        samples, messages = result
        self.assertGreater(len(samples), 5)
        for sample in samples:
            self.assertNotIn(harness.symbols(sample)[0], CHAIN)
        # The PLT and _start have tables of their own, and now and then a sample.
        by_table = [sample for sample in samples
                    if "cfi" in [frame["method"] for frame in sample["frames"][:2]]]
        self.assertLess(len(by_table), len(samples) * 0.2)
        for word in words:
            self.assertIn(str(word), messages)
