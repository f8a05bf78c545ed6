# SPDX-License-Identifier: MIT
"""Advice on the recorder's options is given when it helps, and only then."""
import re
import subprocess

import advised
import builder
import harness
import truth
from advised import causes, ends_in_leaf, options_in, record, stacks, summary

DEMO = harness.SOURCE / "testdata/samples.bin"


def address_of(function, program):
    harness.need("nm")
    return int(re.search(rf"^(\w+) T {function}$", harness.run("nm", program).stdout, re.M)[1], 16)


class Chains(advised.Case):
    def assert_helps(self, advice, *command):
        self.assertEqual(ends_in_leaf(record(*command, call_graph=None, flags=options_in(advice))),
                         {"complete"})

    def test_no_chains_at_all(self):
        cause = self.commonest(record(stacks(), "small", call_graph=None))
        self.assertEqual(cause.reason, "no-stack")
        self.assertIn("--user-callchains", cause.advice)
        self.assert_helps(cause.advice, stacks(), "small")

    def test_kernel_frames_are_not_given_up_by_one_who_may_have_them(self):
        recording = advised.made_by("perf record ./app", builder.Event())
        path = builder.save(recording.file([
            recording.sample(1, builder.KERNEL_TEXT, misc=builder.KERNEL)]))
        self.assertEqual(self.commonest(path).advice, "record with --call-graph dwarf")

    def test_kernel_threads_have_no_stack_to_record(self):
        recording = advised.made_by("perf record -a --call-graph dwarf")
        path = builder.save(recording.file([
            recording.sample(1, builder.KERNEL_TEXT, misc=builder.KERNEL)]))
        self.assert_no_advice(self.commonest(path), "no-stack", "kernel threads")

    @harness.only_on_x86_64
    def test_frame_pointers_that_are_not_kept(self):
        program = stacks("-fomit-frame-pointer")
        found = causes(summary(record(program, "small", call_graph="fp")))
        self.assertEqual({cause.advice for cause in found if cause.chains > 5},
                         {"record with --call-graph dwarf"})
        self.assert_helps(found[0].advice + " --user-callchains", program, "small")

    @harness.only_on_x86_64
    def test_a_gap(self):
        """Only the innermost two of the functions keep no frame pointer."""
        program = harness.compile_program(harness.scratch() / "gap", "-O1",
                                          "-fno-omit-frame-pointer", "-fno-inline",
                                          harness.SOURCE / "tests/advice/gap.c")
        recording = record(program, call_graph="fp")
        gaps = sum(any(frame.get("after_gap") for frame in sample["frames"])
                   for sample in harness.replay(recording))
        self.assertGreater(gaps, 10)
        self.assertEqual(harness.stats(recording)["gaps"], gaps)
        text = summary(recording)
        self.assertIn(f", {gaps} with a gap", text.splitlines()[0])
        (cause,) = [cause for cause in causes(text) if cause.reason == "gap"]
        self.assertIn("a gap: frames may be missing", harness.run("sh", "-c", cause.command).stdout)
        self.assert_helps(cause.advice + " --user-callchains", program)

    def test_chains_that_were_unwound_before(self):
        rewritten = builder.new_path()
        harness.unwcore("replay", "--no-stitch", "-o", rewritten, record(stacks(), "large"))
        self.assert_no_advice(self.commonest(rewritten), "recorded", "no dump to unwind")

    @harness.only_on_x86_64
    def test_registers_that_were_left_out(self):
        for stack, reason in ("large", "no-register"), ("small", "scan"):
            cause = self.commonest(record(stacks(), stack, call_graph="dwarf,32768",
                                          flags=["--user-regs=sp,ip"]))
            self.assertEqual((cause.reason, cause.advice), (reason, "record without --user-regs"))
            self.assertEqual(ends_in_leaf(record(stacks(), stack, call_graph="dwarf,32768"),
                                          "--strict"), {"complete"})

    @harness.only_on_x86_64
    def test_user_regs_is_not_named_unless_it_was_given(self):
        program = stacks("-fno-omit-frame-pointer", "-no-pie", "-Wl,-z,noseparate-code")
        body = address_of("below", program) + 16
        for command, mask, advice in (
                ("perf record -g", 3 << builder.X86_SP, ""),
                ("/usr/bin/perf", 3 << builder.X86_SP, "record without --user-regs"),
                ("/usr/bin/perf", builder.X86_64_MASK & ~(1 << advised.X86_BP), "")):
            recording = advised.made_by(command, builder.Event(builder.DWARF, mask=mask))
            path = builder.save(recording.file([
                recording.mmap(1, 0x400000, 4096, str(program)),
                recording.sample(2, body, regs=advised.regs(body), stack=bytes(8192))]))
            cause = self.commonest(path)
            self.assertEqual((cause.reason, cause.advice), ("no-register", advice), command)

    @harness.only_on_x86_64
    def test_each_kind_of_recorded_chain(self):
        program = stacks("-fno-omit-frame-pointer", "-no-pie", "-Wl,-z,noseparate-code")
        leaf = address_of("leaf", program)
        for command, advice in (
                ("perf record --call-graph lbr", "record with --call-graph dwarf"),
                ("perf record -g ./app", "record with --call-graph dwarf"),
                ("simpleperf record --call-graph fp", "record with --call-graph dwarf"),
                ("simpleperf record -f 100 -g", "")):
            recording = advised.made_by(command, builder.Event(builder.PLAIN | builder.CALLCHAIN,
                                                               mask=0))
            path = builder.save(recording.file([
                recording.mmap(1, 0x400000, 1 << 20, str(program)),
                recording.sample(2, leaf, chain=[builder.IN_USER, leaf])]))
            cause = self.commonest(path)
            self.assertEqual((cause.reason, cause.advice), ("recorded", advice), command)
            self.assertEqual("LBR" in cause.why, "lbr" in command)

    def test_mappings_that_were_left_out(self):
        with subprocess.Popen(["sh", "-c", "echo; while :; do :; done"],
                              stdout=subprocess.PIPE) as shell:
            try:
                shell.stdout.readline()
                without, usual = (record("sleep", "0.2", flags=["-p", shell.pid, *more])
                                  for more in (["--synth", "no"], []))
            finally:
                shell.kill()
        self.assertEqual(self.commonest(without).advice,
                         "record without --synth" * advised.has_command(without))
        self.assertEqual(harness.stats(without)["complete"], 0)
        self.assertGreater(harness.stats(usual)["complete"], 0)

    def test_unmapped_code_is_put_down_only_to_options_that_were_given(self):
        for options, words in ("", "exec"), ("--overwrite", "--overwrite"), (
                "--switch-output=1s", "--switch-output"), ("./app --overwrite", "exec"):
            recording = advised.made_by(f"perf record --call-graph dwarf {options}")
            path = builder.save(recording.file([recording.sample(
                1, advised.CODE, regs=advised.regs(advised.CODE), stack=bytes(64))]))
            self.assert_no_advice(self.commonest(path), "no-mapping", words)

    def test_overwrite_is_known_without_the_command(self):
        recording = advised.made_by("perf", builder.Event(builder.DWARF, flags=(18, 20, 27)))
        path = builder.save(recording.file([recording.sample(
            1, advised.CODE, regs=advised.regs(advised.CODE), stack=bytes(64))]))
        self.assert_no_advice(self.commonest(path), "no-mapping", "--overwrite")


class Skew(advised.Case):
    """The skew is simulated."""

    @harness.only_with("zydis")
    def test_a_stated_skew_that_is_wrong(self):
        for case in "none", "late":
            (advice,) = {cause.advice for cause in causes(summary("--skew", case, DEMO))
                         if cause.reason != "inferred"}
            self.assertIn("leave out --skew", advice)
            self.assertGreater(harness.stats(DEMO)["complete"],
                               harness.stats("--skew", case, DEMO)["complete"])

    @harness.only_on_x86_64
    def test_an_event_that_is_not_precise(self):
        run = truth.step(truth.build("plain.c", "-O2", "-Wl,-z,now"), 10, cases=["none", "ibs40"],
                         steps=6000, period=3)
        precise, plain = run.recording("ibs40"), run.recording("none")
        self.assertEqual({cause.reason for cause in causes(summary(precise))
                          if "not precise" in cause.advice}, {"inferred", "skew"})
        self.assertLess(harness.stats(precise)["unwound"], harness.stats(precise)["samples"])
        self.assertEqual(harness.stats(plain)["unwound"], harness.stats(plain)["samples"])


class Losses(advised.Case):
    def lost(self, pages, *rate):
        path = builder.new_path()
        harness.need("perf")
        done = harness.run("perf", "record", "--no-bpf-event", "-NB", "-e", "cpu-clock:u",
                           "--call-graph=dwarf,1024", "--user-callchains", "-m", pages, *rate,
                           "-o", path, stacks(), "unattended", status=None)
        if done.returncode:
            harness.perf_failed(done.stderr)
        got = harness.stats(path)
        return max(got["lost_records"], got["lost_samples"]), path

    def test_a_larger_buffer_or_a_lower_rate(self):
        for rate, lower in (["-F", 4000], "a lower -F"), (["-c", 250000], "a larger -c"):
            lost, path = self.lost(4, *rate)
            self.assertEqual(advised.advice_after("perf lost", summary(path)),
                             f"record with a larger -m or {lower}" if advised.has_command(path)
                             else "record with a larger -m, or sample less often")
            self.assertLess(self.lost(4, rate[0], 200 if "-F" in lower else 5000000)[0], lost)
        self.assertLess(self.lost(128, *rate)[0], lost)

    def test_what_a_filter_dropped_is_not_lost(self):
        recording = advised.made_by("perf record --filter period>1")
        path = builder.save(recording.file([
            recording.sample(1), recording.side(13, recording.words(37), 3, misc=1 << 15)]))
        self.assertNotIn("lost", summary(path))
        counts = harness.stats(path)
        self.assertEqual((counts["lost_samples"], counts["filtered_samples"]), (0, 37))

    def test_a_tracepoint_has_no_rate(self):
        recording = advised.made_by("perf record -e sched:sched_switch", builder.Event(kind=2))
        path = builder.save(recording.file([recording.sample(1),
                                            recording.side(2, recording.words(1, 37), 3)]))
        self.assertEqual(advised.advice_after("perf lost", summary(path)),
                         "record with a larger -m")


class Events(advised.Case):
    def test_choosing_one(self):
        recording = record(stacks(), "small", flags=["-e", "task-clock:u"])
        self.assertEqual(advised.advice_after("kept apart", summary(recording)),
                         "choose one with --event")
        self.assertNotIn("kept apart", summary("--event", "task-clock", recording))
        self.assertEqual(advised.advice_after(
            "kept apart", summary("--event", "task-clock,cpu-clock", recording)), "")
