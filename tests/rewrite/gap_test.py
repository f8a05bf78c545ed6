# SPDX-License-Identifier: MIT
"""Chains of frame pointers through code that keeps none. The stepped runs' chains are made from
their dumps as the kernel would make them."""
import functools
import unittest

import builder as b
import harness
import layout
import truth

FRAME_POINTERS = "-fno-omit-frame-pointer", "-Wl,-z,now"


def program():
    harness.need_x86_64()
    return truth.build(harness.SOURCE / "tests/rewrite/gaps.c", "-O1", *FRAME_POINTERS)


@functools.cache
def walked(*command, period=1, steps=6000):
    run = truth.step(*command, period=period, steps=steps)
    run.recording("fp").write_bytes(layout.with_frame_pointers(run.recording().read_bytes()))
    return run


def outline(sample):
    """Up to main, with ? after a guess and ... for a gap."""
    words = []
    for frame in sample["frames"]:
        words += ["..."] * frame.get("after_gap", False)
        words.append(frame.get("symbol", "") + "?" * (frame["method"] == "inferred"))
        if frame.get("symbol") == "main":
            break
    return " ".join(words)


def outlines(recording, *options):
    return {outline(sample) for sample in harness.replay(recording, "--no-inline", *options)
            if harness.symbols(sample)[:1] == ["spin"]}


class Scenes(unittest.TestCase):
    def expect(self, scene, outline):
        run = walked(program(), scene, 2)
        self.assertEqual(outlines(run.recording("fp")), {outline})
        for options in [], ["--strict"]:
            truth.expect(run.score("fp", *options), right=0, false=0)

    @harness.only_with("zydis")
    def test_a_chain_goes_on_past_several_frames(self):
        self.expect("long_gap", "spin ... owner? long_gap play main")

    @harness.only_with("zydis")
    def test_and_past_several_gaps(self):
        self.expect("two_gaps", "spin ... owner? callback bare_caller ... two_gaps? play main")

    def test_a_skipped_caller_that_may_be_either_of_two_is_a_gap(self):
        self.expect("tail_calls", "spin ... tail_calls play main")

    @harness.only_with("zydis")
    def test_saving_the_register_makes_no_record(self):
        self.expect("saved_only", "spin ... calls_pointer? saved_only play main")

    @harness.only_with("zydis")
    def test_the_caller_of_main_needs_no_further_entry(self):
        run = walked(program(), "from_main", 2)
        result = run.score("fp")
        truth.expect(result, right=0, false=0)
        self.assertEqual({tuple(frame.after_gap for frame in found.frames[:2])
                          for _, (_, found, _) in result.verdicts
                          if found.frames[0].symbol == "spin"}, {(False, True)})

    def test_a_leaf_whose_mapping_was_lost(self):
        rec = b.Recording(b.Event(b.PLAIN | b.CALLCHAIN))
        frames = harness.SOURCE.resolve() / "tests/walk/frames.elf"
        sample, = harness.replay(b.save(rec.file([
            rec.mmap(1, 0x401000, 0x1000, str(frames), offset=0x1000, build_id=bytes(range(1, 21))),
            rec.sample(2, 0x9000, chain=[b.IN_USER, 0x9000, 0x401440, 0x401040])])))
        self.assertEqual(outline(sample), " ... on_rbp _start")

    @harness.only_with("zydis")
    def test_junk_is_no_ancestor(self):
        """A function's address, and return addresses of calls that have returned."""
        self.expect("junk_in_rbp", "spin")

    def test_strict_ends_at_a_gap(self):
        samples = harness.replay(walked(program(), "tail_calls", 2).recording("fp"), "--strict")
        self.assertEqual({(outline(sample), sample["end"]) for sample in samples
                          if harness.symbols(sample)[0] == "spin"}, {("spin", "strict")})

    @harness.only_with("zydis")
    def test_the_kernels_own_chains(self):
        recording = harness.record(b.new_path(), program(), "long_gap", 300000, call_graph="fp")
        self.assertEqual(outlines(recording), {"spin ... owner? long_gap play main"})


class Programs(unittest.TestCase):
    def check(self, run):
        """No false frame but a marked guess, and with --strict none at all."""
        result = run.score("fp")
        for _, verdict in result.verdicts:
            if verdict.false:
                self.assertEqual(verdict.found.frames[verdict.agreeing].method, "inferred",
                                 result.listing("false"))
        truth.expect(result, right=0, false=1)
        truth.expect(run.score("fp", "--strict"), right=0, false=0)
        return [verdict.found for _, verdict in result.verdicts]

    def test_ordinary_code_with_and_without_frame_pointers(self):
        for compiler, flags in (("gcc", FRAME_POINTERS), ("clang", FRAME_POINTERS),
                                ("clang", ("-fomit-frame-pointer", "-Wl,-z,now"))):
            with self.subTest(compiler, flags=flags):
                program = truth.build("plain.c", "-O2", *flags, compiler=compiler)
                self.check(walked(program, 9, period=7))

    @harness.only_with("zydis")
    def test_a_chain_goes_on_past_a_signal_handler(self):
        chains = self.check(walked(truth.build("scenes.c", "-O2", *FRAME_POINTERS), "signals"))
        beyond = [chain for chain in chains
                  if any(callee.symbol == "__restore_rt" and caller.after_gap
                         for callee, caller in zip(chain.frames, chain.frames[1:]))]
        self.assertTrue(beyond)
        self.assertNotIn("complete", {chain.end for chain in beyond})
