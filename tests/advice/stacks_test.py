# SPDX-License-Identifier: MIT
"""The headline's shares, and the advice on dumps that did not hold their stacks."""
import re

import advised
import builder
import harness
from advised import causes, ends_in_leaf, record, stacks, summary


def size_in(advice):
    return re.search(r"--call-graph (dwarf,\d+)", advice)[1]


class Headline(advised.Case):
    def check(self, recording):
        samples = harness.replay(recording, "--no-inline")
        complete = [{frame["method"] for frame in sample["frames"]} for sample in samples
                    if sample["end"] == "complete"]
        guessed = sum(bool(methods & {"scan", "inferred", "stitched"}) for methods in complete)
        unwound = len(complete) - guessed
        self.assertGreater(guessed, 0)
        got = harness.stats(recording)
        self.assertEqual((got["complete"], got["unwound"], got["guessed"]),
                         (len(complete), unwound, guessed))
        self.assertIn(f" {100 * unwound / len(samples):.1f}% complete by unwinding, "
                      f"{100 * guessed / len(samples):.1f}% by a guess", summary(recording))
        self.assertNotIn("by a guess", summary("--strict", recording))

    def test_inferred_frames_are_guesses(self):
        self.check(harness.SOURCE / "testdata/samples.bin")

    def test_stitched_frames_are_guesses_that_the_advised_size_avoids(self):
        program = harness.compile_program(harness.scratch() / "ladder", "-O2",
                                          harness.SOURCE / "tests/cli/workload.c")
        recording = record(program, "ladder")
        self.check(recording)
        (cause,) = [cause for cause in causes(summary(recording)) if cause.reason == "stitched"]
        self.assertEqual(ends_in_leaf(recording, "--strict"), {"complete", "truncated"})
        again = record(program, "ladder", call_graph=size_in(cause.advice))
        self.assertEqual(ends_in_leaf(again, "--strict"), {"complete"})


class ShortDumps(advised.Case):
    def test_the_size_is_for_the_stacks_that_fit(self):
        recording = record(stacks(), "large", "large", "huge")
        fitting, too_deep = causes(summary("--no-stitch", recording))[:2]
        self.assert_no_advice(too_deep, "truncated", "deeper than the largest dump")
        self.assertLess(int(size_in(fitting.advice).split(",")[1]), 50000)
        again = record(stacks(), "large", call_graph=size_in(fitting.advice))
        self.assertEqual(ends_in_leaf(again, "--strict"), {"complete"})

    def test_the_environment_above_the_root_is_not_counted(self):
        recording = record(stacks(), "small", "large", env={"BALLAST": "x" * 60000})
        self.assertLess(harness.stats("--no-stitch", recording)["enough_dump_size"], 24000)
        advice = self.commonest("--no-stitch", recording).advice
        self.assertEqual(ends_in_leaf(record(stacks(), "large", call_graph=size_in(advice)),
                                      "--strict"), {"complete"})

    def test_the_largest_size_is_not_advised_again(self):
        recording = record(stacks(), "huge", call_graph="dwarf,65528", flags=["-F", "500"])
        self.assert_no_advice(self.commonest(recording), "truncated", "deeper than the largest")
        self.assertNotIn("is enough", harness.unwcore("stats", recording).stdout)

    def test_no_size_is_advised_below_a_page_at_which_the_kernel_stops(self):
        found = causes(summary("--no-stitch", record(stacks(), "untouched")))[:2]
        below, at = sorted(found, key=lambda cause: "cut the dump" in cause.why)
        self.assert_no_advice(below, "truncated", "cuts this stack further up")
        self.assert_no_advice(at, "truncated", "the kernel cut the dump")
        self.assertRegex(harness.run("sh", "-c", at.command).stdout,
                         r"8192 bytes were asked for, but the memory at 0x\w+000 was not paged in")
        largest = record(stacks(), "untouched", call_graph="dwarf,65528", flags=["-F", "500"])
        self.assertEqual(ends_in_leaf(largest), {"truncated"})

    def test_a_fiber_is_not_measured_by_the_mapping_that_it_shares(self):
        recording = record(stacks(), "small", "fiber")
        cause = self.commonest(recording)
        self.assertIn("unknown size", cause.why)
        self.assertEqual(harness.stats(recording)["beyond_any_dump"], 0)
        again = record(stacks(), "fiber", call_graph=size_in(cause.advice), flags=["-F", "500"])
        self.assertNotIn("truncated", ends_in_leaf(again, "--strict") or ["truncated"])

    def test_no_size_is_advised_for_a_dump_that_simpleperf_shortened(self):
        recording = advised.made_by("simpleperf record -g ./app")
        path = builder.save(recording.file([
            recording.mmap(1, advised.CODE, 4096, "//anon"),
            recording.sample(2, advised.CODE, regs=advised.regs(advised.CODE, advised.SP + 2048),
                             stack=bytes(1024))]))
        self.assert_no_advice(self.commonest(path), "truncated", "the recorder kept less")
