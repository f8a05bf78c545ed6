# SPDX-License-Identifier: MIT
"""Every instruction of a small program in each layout. These need no cross tools."""
import struct
import unittest

import emulated
import emulated_fixtures as fixtures
import harness
import truth


def replay(name, case="none"):
    return harness.replay(fixtures.run(name).recording(case), "--sysroot", fixtures.folder())


def methods(name):
    return {frame["method"] for sample in replay(name) for frame in sample["frames"]}


class Dumps(unittest.TestCase):
    def test_every_chain_is_true(self):
        for name in emulated.builds.FIXTURES:
            with self.subTest(name):
                result = fixtures.score(name)
                truth.expect(result, right=100, inferred=0, samples=300)
                self.assertEqual(result.percent("complete"), 100)

    def test_tables_are_used_where_there_are_any(self):
        self.assertIn("exidx", methods("thumb-exidx"))
        self.assertIn("exidx", methods("clang-thumb"))
        self.assertIn("cfi", methods("thumb-debug-frame"))
        self.assertIn("cfi", methods("a64-pac"))
        self.assertEqual(methods("thumb"), {"sample", "code"})

    def test_signatures_in_a_39_bit_address_space(self):
        """Such a kernel signs with bits 39 and up. The fixture has signatures from bit 48."""
        def widen(word):
            return word | 0x155 << 39 if 0 < word >> 48 < 0x80 and word % 2**48 < 2**32 else word

        def sample(regs, dump):
            stack = map(widen, struct.unpack(f"<{len(dump) // 8}Q", dump))
            return fixtures.words(0, 2, *map(widen, regs), len(dump), *stack, len(dump), 0)

        fixtures.rewrite("a64-pac", "narrow", sample)
        self.assertNotEqual(fixtures.run("a64-pac").recording("narrow").read_bytes(),
                            fixtures.run("a64-pac").recording().read_bytes())
        truth.expect(fixtures.score("a64-pac", "narrow"))


class Machines(unittest.TestCase):
    def changed(self, name, change):
        run = fixtures.run(name)
        run.recording("changed").write_bytes(change(run.recording().read_bytes()))

    def test_a_recording_that_names_no_machine(self):
        def without_features(data):
            end = fixtures.field(data, fixtures.DATA) + fixtures.field(data, fixtures.DATA + 8)
            return data[:fixtures.FEATURES] + bytes(32) + data[fixtures.FEATURES + 32:end]

        for name in "thumb", "compat", "a64-pac":
            self.changed(name, without_features)
            truth.expect(fixtures.score(name, "changed"))

    def test_a_machine_that_we_lack_keeps_its_ip(self):
        for name, ours, other in (("a64", b"aarch64", b"ppc64le"), ("thumb", b"armv7l", b"armv7b")):
            self.changed(name, lambda data: data.replace(ours, other))
            self.assertEqual([([int(frame["ip"], 16) for frame in sample["frames"]], sample["end"])
                              for sample in replay(name, "changed")],
                             [(sample.chain[:1], "unknown-arch")
                              for sample in fixtures.run(name).truth.samples])


def placed(result):
    """Without its image, a leaf in the kernel's trampoline cannot be told from one in a call."""
    return result.only(lambda sample: not sample.leaf_path.startswith("["))


def outside_handlers(result):
    """Where the interrupted function is in no record."""
    trampolines = {sample.chain[0] for _, (sample, *_) in result.verdicts
                   if sample.leaf_path.startswith("[")}
    return result.only(lambda sample: not trampolines & set(sample.chain))


class KernelMadeChains(unittest.TestCase):
    def test_other_layouts_give_no_false_frame(self):
        for name in "thumb", "thumb-fp", "arm-fp", "clang-arm", "clang-thumb", "a64-clang":
            with self.subTest(name):
                truth.expect(placed(fixtures.with_frame_pointers(name)), right=0, false=0)
                for sample in replay(name, "fp"):
                    self.assertTrue(all("module" in frame for frame in sample["frames"]), sample)

    def test_a_skipped_caller_is_inferred(self):
        for name in "arm-apcs", "a64":
            with self.subTest(name):
                result = fixtures.with_frame_pointers(name)
                truth.expect(placed(result), right=0, silent=0)
                truth.expect(outside_handlers(result), right=85, false=0)
                self.assertGreater(result.count("inferred"), 10)

    def test_a_sampled_link_register_gives_the_skipped_caller(self):
        result = outside_handlers(fixtures.with_frame_pointers("a64-pac", link=True))
        truth.expect(result, right=90, false=0, inferred=10)

    def test_strict_ends_before_an_inferred_caller(self):
        fixtures.with_frame_pointers("a64")
        truth.expect(placed(fixtures.score("a64", "fp", "--strict")), right=0, inferred=0, false=0)


class MissingFiles(unittest.TestCase):
    def test_without_the_program_only_true_frames_are_given(self):
        for name in emulated.builds.FIXTURES:
            with self.subTest(name):
                result = fixtures.run(name).score("none", "--sysroot", harness.scratch())
                truth.expect(result, right=0, false=0)
