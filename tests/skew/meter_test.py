# SPDX-License-Identifier: MIT
"""The skid that is measured from a recording, against the one that the stepper has simulated."""
import functools
import unittest

import harness
import truth


def measured(recording, *arguments):
    stats = harness.stats(*arguments, recording)
    return stats["events"][0].get("measured_skid")


def setUpModule():
    harness.need_x86_64()


@functools.cache
def mixed():
    return truth.step(truth.build("mixed.cpp", "-O2", "-Wl,-z,now", compiler="g++"), 10, period=20,
                      steps=30000, cases=["none", "after", "late1", "mostly", "late12", "late40"])


def recursion(kind, compiler, case):
    program = truth.build("recursion.c", "-O2", "-Wl,-z,now", compiler=compiler)
    return truth.step(program, kind, 100, cases=[case], steps=12000, period=10, dump_size=8192)


class Meter(unittest.TestCase):
    @harness.only_with("zydis")
    def test_one_instruction_is_told_from_a_longer_skid(self):
        for case, least, most in (("after", 95, 100), ("late1", 95, 100), ("mostly", 90, 98),
                                  ("late12", 0, 30), ("late40", 0, 30)):
            with self.subTest(case):
                skid = measured(mixed().recording(case))
                self.assertTrue(least <= skid["one_late_percent"] <= most, skid)
                self.assertGreater(skid["probes"], 50)

    @harness.only_with("zydis")
    def test_the_reach_of_a_longer_skid_is_found(self):
        self.assertIn(measured(mixed().recording("late12"))["max_skid"], range(8, 17))
        self.assertIn(measured(mixed().recording("late40"))["max_skid"], range(24, 49))

    def test_nothing_is_measured_without_skew_or_against_the_option(self):
        self.assertIsNone(measured(mixed().recording("none")))
        self.assertIsNone(measured(mixed().recording("late1"), "--skew", "late"))

    def test_threads_and_pipes_change_nothing(self):
        for case in "mostly", "late12":
            recording = mixed().recording(case)
            replay = harness.UNWCORE, "replay", "--format", "jsonl", "--no-symbols"
            alone = harness.run(*replay, "-j", 1, recording, text=False).stdout
            self.assertEqual(harness.run(*replay, "-j", 4, recording, text=False).stdout, alone)
            piped = harness.run(*replay, "-", input=recording.read_bytes(), text=False)
            self.assertEqual(piped.stdout, alone)


@harness.only_with("zydis")
class Recursion(unittest.TestCase):
    def test_fibonacci_has_its_true_depth_although_the_kernel_implies_late(self):
        for compiler in "clang", "gcc":
            with self.subTest(compiler):
                truth.expect(recursion("fibonacci", compiler, "late1").score("late1"))

    def test_a_few_later_samples_are_marked_if_they_are_wrong(self):
        for kind in "direct", "mutual", "tree":
            with self.subTest(kind):
                truth.expect(recursion(kind, "gcc", "mostly").score("mostly"), right=97, silent=0.5)
