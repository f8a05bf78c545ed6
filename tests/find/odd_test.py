# SPDX-License-Identifier: MIT
"""Assembly, fibers and JIT code under the real perf. The true chains are plain from odd.c."""
import functools
import json
import struct
import unittest

import harness
import spinning

SOURCE = harness.SOURCE / "tests/find/odd.c"
CALLERS = ["mid", "main"]
JIT_BYTES = 11


@functools.cache
def recording():
    harness.need_x86_64()
    folder = harness.scratch()
    program = harness.compile_program(folder / "odd", "-O2", "-g", SOURCE)
    return harness.record(folder / "perf.data", program, "bare", "framed", "mislabelled",
                          "switcher", "jit", flags=("-N", "-k", "mono"), cwd=folder)


class Assembly(unittest.TestCase):
    def samples_in(self, leaf):
        samples = [sample for sample in harness.replay(recording())
                   if harness.symbols(sample)[:1] == [leaf]]
        self.assertGreater(len(samples), 5)
        return samples

    def assert_rooted(self, leaf, stray=0):
        samples = self.samples_in(leaf)
        right = [sample for sample in samples
                 if harness.symbols(sample)[1:3] == CALLERS and sample["end"] == "complete"]
        self.assertLessEqual(len(samples) - len(right), stray)

    @harness.only_with("zydis")
    def test_without_a_table(self):
        self.assert_rooted("bare")

    @harness.only_with("zydis")
    def test_without_a_table_on_a_realigned_stack(self):
        self.assert_rooted("framed")

    @harness.only_with("zydis")
    def test_with_a_wrong_table(self):
        self.assert_rooted("mislabelled", stray=1)

    def test_no_junk_beyond_the_entry_of_a_fiber(self):
        for sample in self.samples_in("fiber"):
            self.assertEqual(harness.symbols(sample), ["fiber", "switcher"])
            self.assertNotEqual(sample["end"], "complete")


class JitNames(unittest.TestCase):
    """The runtime's files are written here, and lie beside the recording."""

    def setUp(self):
        self.data = recording()
        self.samples = [sample for sample in harness.replay(self.data) if sample["frames"]
                        and sample["frames"][0].get("module", "").startswith("/tmp/perf-")]
        self.assertGreater(len(self.samples), 5)
        self.pid = self.samples[0]["pid"]
        self.start = int(self.samples[0]["frames"][0]["ip"], 16) & ~0xfff

    def write(self, name, data):
        path = self.data.with_name(name)
        path.write_bytes(data)
        self.addCleanup(path.unlink)

    def write_map(self, name):
        self.write(f"perf-{self.pid}.map", f"{self.start:x} {JIT_BYTES:x} {name}\n".encode())

    def write_dump(self, *loads):
        def record(kind, time, body):
            return struct.pack("<IIQ", kind, 16 + len(body), time) + body
        data = struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, self.pid, 0, 0)
        for index, (time, name, line) in enumerate(loads):
            data += record(2, time, struct.pack("<3Q2I", self.start, 1, self.start, line, 0)
                           + b"script.lua\0")
            data += record(0, time, struct.pack("<2I4Q", self.pid, self.pid, self.start, self.start,
                                                JIT_BYTES, index) + name + bytes(1 + JIT_BYTES))
        self.write(f"jit-{self.pid}.dump", data)

    def leaves(self, *keys):
        times = {sample["time"] for sample in self.samples}
        return [tuple(sample["frames"][0].get(key) for key in keys)
                for sample in harness.replay(self.data, "--lines") if sample["time"] in times]

    def test_unnamed_code_is_walked_through(self):
        strays = [sample for sample in self.samples if harness.symbols(sample)[1:3] != CALLERS]
        self.assertLessEqual(len(strays), 1)

    def test_a_perf_map_names_every_format(self):
        name = "py::<lambda> in a file.py"
        self.write_map(name)
        self.assertEqual(set(self.leaves("symbol")), {(name,)})
        self.assertIn(f" {name}+0x", harness.unwcore("replay", self.data).stdout)
        self.assertIn(f";main;mid;{name}_[j] ",
                      harness.unwcore("replay", "--format=folded", "--annotate", self.data).stdout)

    def test_mangled_names_are_demangled(self):
        self.write_map("_ZN5query4scanEl")
        self.assertRegex(self.leaves("symbol")[0][0], "^query::scan")

    def test_a_jitdump_has_lines_and_times_and_outranks_the_map(self):
        half = len(self.samples) // 2
        self.write_map("stale")
        self.write_dump((self.samples[0]["time"], b"first", 7),
                        (self.samples[half]["time"], b"second", 9))
        self.assertEqual(self.leaves("symbol", "file", "line"),
                         [("first", "script.lua", 7)] * half
                         + [("second", "script.lua", 9)] * (len(self.samples) - half))

    def test_a_corrupt_jitdump_is_named_and_leaves_the_map(self):
        self.write_map("mapped")
        self.write(f"jit-{self.pid}.dump", b"junk" * 30)
        self.assertEqual(set(self.leaves("symbol")), {("mapped",)})
        self.assertEqual(harness.unwcore("replay", self.data).stderr.count(".dump"), 1)


class Mixed(unittest.TestCase):
    def test_each_kind_of_short_chain_has_its_reason_and_advice(self):
        folder = harness.scratch()
        deep, gone = spinning.build(folder / "deep", "-DPAD=20000"), spinning.build(folder / "gone")
        data = harness.record(folder / "perf.data", "sh", "-c", '"$0"; "$1"', deep, gone,
                              flags=("-N",))
        gone.unlink()
        for program, end in (deep, "truncated"), (gone, "no-binary"):
            samples, messages = spinning.replay(data, program, "--no-stitch")
            ends = [sample["end"] for sample in samples]
            self.assertGreater(ends.count(end), len(ends) * 0.8)
            self.assertRegex(messages, rf"%\) {end}: \w")
        self.assertEqual(messages.count(str(gone)), 1)

    def test_a_program_that_is_rebuilt_during_the_recording_is_named(self):
        folder = harness.scratch()
        first, second = spinning.build(folder / "first"), spinning.build(folder / "second", "-O0")
        data = harness.record(folder / "perf.data", "sh", "-c", '"$0"; mv "$1" "$0"; "$0"', first,
                              second, flags=("-N",))
        mappings = harness.run("perf", "script", "--show-mmap-events", "-F", "pid", "-i", data)
        if f" 0]: r-xp {first}" in mappings.stdout:
            self.skipTest("this file system has no inode generations")
        self.assertEqual(spinning.replay(data, first)[1].count("several files had this path"), 1)

    def test_inline_names_need_no_other_program(self):
        program = spinning.build(harness.scratch() / "spin")
        data = harness.record(program.with_name("perf.data"), program, flags=("-N",))
        if harness.UNWCORE.read_bytes()[:2] == b"#!":
            self.skipTest("libtool's wrapper needs its PATH")
        done = harness.unwcore("replay", "--format=jsonl", data, env={"PATH": "/nowhere"})
        self.assertIn("churn", {frame.get("symbol") for line in done.stdout.splitlines()
                                for frame in json.loads(line)["frames"]})
