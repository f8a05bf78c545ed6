# SPDX-License-Identifier: MIT
"""Every thread of a core has the physical frames that gdb finds in it."""
import unittest

import cores
import harness


class GdbTest(unittest.TestCase):
    def compare(self, path, dump, threads=5):
        samples = cores.replay(dump)
        self.assertEqual(cores.frames(samples), cores.gdb_frames(path, dump))
        self.assertEqual([sample["end"] for sample in samples], ["complete"] * threads)
        self.assertIn("crasher", harness.symbols(samples[0]))
        self.assertEqual([sample["skew"] for sample in samples], ["none"] * threads)
        return samples

    def test_an_abort_in_a_handler_on_an_alternate_stack(self):
        for make in cores.core, cores.gcore:
            first, *_ = self.compare(cores.program(), make(cores.program(), "handled"))
            self.assertEqual(first["fields"]["signal"], 6)
            self.assertIn("store", harness.symbols(first))

    def test_cxx_with_an_exception_under_way(self):
        path = cores.program(cores.HERE / "throw.cpp", "-lstdc++")
        samples = self.compare(path, cores.core(path), threads=6)
        self.assertTrue(any("throw_through" in harness.symbols(sample) for sample in samples))

    def test_a_32_bit_program(self):
        path = cores.program(compiler="i686-linux-gnu-gcc")
        first, *_ = self.compare(path, cores.core(path, "handled"))
        self.assertEqual(first["fields"], {"signal": 6, "code": -6, "sender": first["pid"]})

    def test_a_call_through_null(self):
        first, *_ = self.compare(cores.program(), cores.core(cores.program(), "null"))
        self.assertEqual(first["frames"][0]["ip"], "0x0")

    def test_a_fault_in_the_vdso(self):
        first, *_ = self.compare(cores.program(), cores.core(cores.program(), "vdso"))
        self.assertEqual(first["frames"][0]["module"], "[vdso]")

    def test_a_stack_overflow(self):
        """gdb takes seconds for so many frames. Each has the same size, of at most 16 bytes."""
        first, *_ = cores.replay(cores.core(cores.program(), "overflow"))
        names = harness.symbols(first)
        self.assertEqual(first["end"], "complete")
        self.assertAlmostEqual(names.count("overflow"), (2 << 20) // 16, delta=1000)
        self.assertEqual(names.index("crasher"), names.count("overflow"))


@harness.only_on_x86_64
class ResumedFrameTest(unittest.TestCase):
    """The frames are known from the source, since gdb loses them."""

    @harness.only_with("zydis")
    def test_return_addresses_that_follow_no_call(self):
        for build_id in "sha1", "none":
            path = harness.compile_program(harness.scratch() / "resumed", "-O1", "-D_GNU_SOURCE",
                                           f"-Wl,--build-id={build_id}", cores.HERE / "resumed.c")
            for how, callers in ("load", ["load"]), ("deoptimize", ["deoptimize", "interpret"]):
                with self.subTest(how, build_id=build_id):
                    sample, = cores.replay(cores.core(path, how))
                    names = harness.symbols(sample)
                    self.assertEqual((names[names.index("panic") + 1:-3], sample["end"]),
                                     ([*callers, "main"], "complete"))
