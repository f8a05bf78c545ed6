# SPDX-License-Identifier: MIT
"""RISC-V programs stepped under qemu-user. `make accuracy-riscv64` has more builds.

tests/arm/fixtures_test.py checks every instruction of the small programs in the fixtures."""
import struct
import unittest

import emulated
import emulated_fixtures as fixtures
import harness
import truth

RA, SP, FP = 1, 2, 8


class Hosted(unittest.TestCase):
    def stepped(self, name):
        return emulated.stepped(name, "--visits", "1", "--period", "4", "--interrupt", "2000")

    def test_clang_with_tables_that_omit_epilogues(self):
        run = self.stepped("rv-clang-O2")
        truth.expect(run.score("none", "--no-symbols"), inferred=0.3, samples=3000)
        leaves = {sample["frames"][0].get("symbol") for sample in harness.replay(run.recording())}
        self.assertLessEqual({"strcmp@plt", "malloc"}, leaves)

    def test_far_calls_without_tables(self):
        result = self.stepped("rv-O2-far-calls-no-cfi").score("none", "--no-symbols")
        truth.expect(result, inferred=0.3, samples=3000)

    def test_callers_are_inferred_where_ra_is_lost(self):
        """longjmp overwrites it, and clang does not save it in give_up(), which never returns."""
        run = emulated.stepped("rv-clang-O2-no-cfi", "--visits", "1", "--steps", "12000")
        result = run.score("none", "--no-symbols")
        truth.expect(result, samples=1000)
        self.assertGreater(result.count("inferred"), 13)

    def test_frames_with_vectors(self):
        for name, vg in ("rv-clang-v", "4"), ("rv-clang-v-no-cfi", "8"):
            run = emulated.stepped(name, "--vg", vg, "--visits", "2", "--interrupt", "300")
            truth.expect(run.score("none", "--no-symbols"), right=99, false=0, samples=1000)


def kernel_chain(regs, dump):
    """Linux gives ra in the place of the first record's return address."""
    chain, fp = [regs[0]], regs[FP]
    while 16 <= fp - regs[SP] <= len(dump) and len(chain) < 30:
        fp, address = struct.unpack_from("<QQ", dump, fp - regs[SP] - 16)
        chain.append(regs[RA] if len(chain) == 1 else address)
    return chain


class KernelMadeChains(unittest.TestCase):
    def score(self, name):
        result = fixtures.with_frame_pointers(name, walk=kernel_chain)
        return result.only(lambda sample: not sample.leaf_path.startswith("["))

    def test_the_caller_that_the_kernel_drops_is_inferred_or_marked(self):
        result = self.score("rv-clang-fp")
        truth.expect(result, right=0, false=0)
        # What lies next to _start is lost, and so is an interrupted function.
        deep = result.only(lambda sample: len(sample.chain) > 3 and not any(
            sample.locate(addr)[0] == "[vdso]" for addr in sample.chain))
        truth.expect(deep, right=80, samples=40)
        self.assertGreater(result.count("inferred"), 100)

    def test_other_layouts_give_no_false_frame(self):
        for name in "rv-gcc-fp", "rv", "rv-outlined":
            with self.subTest(name):
                truth.expect(self.score(name), right=0, false=0)


class Millicode(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.stepped = emulated.stepped("rv-millicode", "--visits", "20", "--interrupt", "30")

    def test_every_instruction(self):
        truth.expect(self.stepped.score(), right=100, inferred=0, samples=500)

    def test_explain_shows_the_alternate_link(self):
        recording = self.stepped.recording()
        number = next(number for number, sample in enumerate(harness.replay(recording))
                      if sample["frames"][0].get("symbol", "").startswith("__riscv_save"))
        self.assertRegex(harness.unwcore("explain", "--sample", number, recording).stdout,
                         r"(?s)return address = t0.*return address = ra.*end: complete")
