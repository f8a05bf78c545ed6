# SPDX-License-Identifier: MIT
"""Skew repair against single-stepped truth. The skew is simulated."""
import collections
import functools
import itertools
import re
import shutil
import unittest

import harness
import truth

CASES = ("none", "after", "branch", "late12", "skid12", "ibs40")
LIKELY = {"scan", "inferred", "stitched"}


@functools.cache
def kinds():
    harness.need_x86_64()
    program = truth.build(harness.SOURCE / "tests/skew/kinds.S", "-Wl,-z,now")
    return truth.step(program, cases=[*CASES, "after1", "late1", "intr1"], period=1, steps=700)


@functools.cache
def compiled():
    builds = [("plain.c", "gcc", "-O2"), ("plain.c", "clang", "-O1"), ("mixed.cpp", "g++", "-O0"),
              ("mixed.cpp", "g++", "-O2"), ("mixed.cpp", "clang++", "-O3")]
    runs = [truth.step(truth.build(source, level, "-Wl,-z,now", compiler=compiler), 10,
                       cases=CASES, steps=30000, period=40)
            for source, compiler, level in builds if shutil.which(compiler)]
    if len(runs) < len(builds):
        raise unittest.SkipTest("gcc and clang are needed")
    return runs


def score_compiled(case, *arguments):
    return sum((run.score(case, *arguments) for run in compiled()), truth.score.Score())


@harness.only_with("zydis")
class EveryKindOfInstruction(unittest.TestCase):
    def test_one_instruction_is_undone_exactly(self):
        for case in "after1", "intr1", "late1":
            with self.subTest(case):
                truth.expect(kinds().score(case))

    def test_a_later_dump_or_later_registers_are_too(self):
        for case in "after", "branch", "late12", "skid12":
            with self.subTest(case):
                truth.expect(kinds().score(case), right=99, silent=0.5)

    def test_each_kind_is_counted(self):
        repairs = harness.stats(kinds().recording("after1"))["repairs"]
        for kind in "none", "call", "return", "push", "pop", "adjust", "base":
            self.assertGreater(repairs.get(kind, 0), 0, kind)

    def test_only_a_return_leaves_an_inferred_frame(self):
        counts = harness.stats(kinds().recording("after1"))
        self.assertEqual(counts["inferred"], counts["repairs"]["return"])

    def test_a_branch_record_makes_a_return_certain(self):
        self.assertLess(kinds().score("branch").count("inferred"),
                        kinds().score("after").count("inferred"))

    def test_skid_is_the_number_of_instructions(self):
        true = collections.Counter(int(sample.note.split("skid12=")[1].split()[0])
                                   for sample in kinds().truth.samples)
        found = harness.stats(kinds().recording("skid12"))["skid"]
        agreeing = sum(min(count, found.get(str(skid), 0)) for skid, count in true.items())
        self.assertGreater(agreeing, 0.8 * sum(true.values()))

    def test_explain_describes_the_repair(self):
        text = harness.unwcore("explain", "--sample", 20, kinds().recording("late12")).stdout
        for word in "instruction", "repair", "chosen":
            self.assertIn(word, text)

    def test_explain_tells_the_repaired_rule_from_the_table(self):
        recording = kinds().recording("after1")
        repairs = [sample.get("repair") for sample in harness.replay(recording)]
        text = harness.unwcore("explain", "--sample", repairs.index("push"), recording).stdout
        repaired, plain = (int(re.search(words + " cfa = (0x[0-9a-f]+)", text)[1], 16)
                           for words in ("instruction, so", "unrepaired, it gives"))
        self.assertEqual(repaired, plain + 8)


class Options(unittest.TestCase):
    def test_a_sample_with_no_skew_is_never_altered(self):
        recording = compiled()[0].recording("none")
        truth.expect(compiled()[0].score("none"), inferred=0)
        for skew in "auto", "after", "late":
            self.assertEqual(harness.replay(recording, "--skew", skew),
                             harness.replay(recording, "--skew", "none"))

    def test_skew_none_leaves_precise_samples_broken(self):
        self.assertLess(kinds().score("after1", "--skew", "none").percent("right"), 80)

    @harness.only_with("zydis")
    def test_a_wrong_prior_is_survived(self):
        truth.expect(score_compiled("late12", "--skew", "after"), right=92, silent=3)
        truth.expect(score_compiled("after", "--skew", "late"), right=96, silent=1)

    @harness.only_with("zydis")
    def test_strict_cuts_before_the_first_likely_frame(self):
        samples = harness.replay(kinds().recording("late12"), "--strict")
        self.assertFalse(LIKELY & {frame["method"] for sample in samples
                                   for frame in sample["frames"]})
        self.assertEqual({sample["end"] for sample in samples}, {"complete", "strict"})

    def test_strict_heeds_the_doubts_that_other_samples_raise(self):
        recording = compiled()[3].recording("ibs40")
        for whole, cut in zip(harness.replay(recording), harness.replay(recording, "--strict")):
            sure = itertools.takewhile(lambda frame: frame["method"] not in LIKELY, whole["frames"])
            self.assertEqual(cut["frames"], list(sure))

    def test_output_is_the_same_for_any_number_of_threads(self):
        for case in "after", "ibs40":
            recording = compiled()[3].recording(case)
            self.assertEqual(harness.replay(recording, "-j", 1), harness.replay(recording, "-j", 5))

    def test_results_do_not_depend_on_what_a_worker_has_cached(self):
        for case in "after", "skid12":
            recording = compiled()[3].recording(case)
            printed = harness.run(harness.BUILD / "tests/skew/compare_workers", recording).stdout
            self.assertEqual(printed, f"{len(compiled()[3].truth.samples)} samples agree\n")

    def test_nor_do_they_in_code_without_tables(self):
        program = truth.build("plain.c", "-O2", "-s", "-fno-asynchronous-unwind-tables",
                              "-Wl,-z,now")
        run = truth.step(program, 10, cases=["late40"], period=40)
        printed = harness.run(harness.BUILD / "tests/skew/compare_workers",
                              run.recording("late40")).stdout
        self.assertEqual(printed, f"{len(run.truth.samples)} samples agree\n")

    @harness.only_with("zydis")
    def test_a_long_skid_is_survived_with_no_measurement(self):
        truth.expect(score_compiled("ibs40", "--skew", "late"), right=85, silent=1)

    def test_without_the_binaries_no_caller_passes_for_certain(self):
        recording, cache = kinds().recording("after"), harness.scratch()
        nowhere = "--sysroot", harness.scratch()
        self.assertEqual({(len(sample["frames"]), sample["end"])
                          for sample in harness.replay(recording, *nowhere)}, {(1, "no-binary")})
        # Cached rules give callers, but no instructions by which to repair the skew.
        harness.replay(recording, "--cache-dir", cache)
        samples = harness.replay(recording, "--cache-dir", cache, *nowhere)
        self.assertEqual({frame["method"] for sample in samples for frame in sample["frames"][1:2]},
                         {"inferred"})


@harness.only_with("zydis")
class CompiledPrograms(unittest.TestCase):
    """These small programs recurse and call far more than most, so the bounds are wider."""

    def test_pebs_with_registers_from_the_record(self):
        truth.expect(score_compiled("after"), right=99.2, silent=0.3, inferred=9)

    def test_with_a_branch_stack(self):
        truth.expect(score_compiled("branch"), right=99.2, silent=0.3, inferred=5)

    def test_pebs_with_registers_from_the_interrupt(self):
        truth.expect(score_compiled("late12"), right=96, silent=0.5, inferred=25)

    def test_with_the_skid_ip(self):
        truth.expect(score_compiled("skid12"), right=97, silent=0.5, inferred=22)

    def test_ibs_with_a_long_skid(self):
        truth.expect(score_compiled("ibs40"), right=85, silent=2, inferred=48)

    def test_a_deep_stack_is_repaired_as_well_as_a_shallower_one(self):
        """The deep chains nearly fill the buffer that the command tries first."""
        program = truth.build("plain.c", harness.SOURCE / "tests/skew/buried.c", "-O2",
                              "-Wl,-z,now,--wrap=main")
        shallow, deep = (truth.step(program, 10, cases=["late12"], period=20, env={"DEPTH": depth})
                         .score("late12") for depth in ("228", "328"))
        truth.expect(shallow, right=90, silent=1)
        for kind in "right", "false":
            self.assertEqual(deep.count(kind), shallow.count(kind), kind)
