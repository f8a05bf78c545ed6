# SPDX-License-Identifier: MIT
"""Each cause comes with a command that, pasted into a shell, explains a chain with that cause."""
import os
import re
import shutil

import advised
import harness
from advised import causes, record, stacks, summary

DEMO = harness.SOURCE / "testdata/samples.bin"


class Commands(advised.Case):
    def check(self, text, **options):
        harness.need("bash")
        self.assertTrue(causes(text), text)
        for cause in causes(text):
            account = harness.run("bash", "-c", cause.command, **options).stdout
            if cause.reason in ("stitched", "inferred", "scan"):
                self.assertRegex(account, rf"\n#\d+ +{cause.reason} ")
            else:
                self.assertTrue(account.endswith(f"\nend: {cause.reason}\n"), (cause, account))
        return causes(text)

    def test_the_options_that_change_chains_are_repeated(self):
        for options in [], ["--strict"], ["--skew", "none"], ["--skew=late"]:
            self.check(summary(*options, DEMO))
        ladder = harness.compile_program(harness.scratch() / "ladder", "-O2",
                                         harness.SOURCE / "tests/cli/workload.c")
        recording = record(ladder, "ladder")
        for options in [], ["--no-stitch"]:
            self.check(summary(*options, recording))

    def test_any_name_stays_one_word_and_one_line(self):
        for name in "a b", "it's $(exit 1) `x` \\", "-dash", "new\nline'\x1b[2J", "\udcff", "é*~!":
            folder = harness.scratch()
            shutil.copy(DEMO, folder / name)
            (folder / f"{name}.root").mkdir()
            shutil.copy(DEMO.with_name("demo"), folder / f"{name}.root")
            text = summary(f"--sysroot={name}.root", "--", name, cwd=folder)
            self.assertNotIn("\x1b", text)
            self.assertEqual(self.check(text, cwd=folder)[0].reason, "inferred")

    @harness.only_with("zydis")
    def test_a_filter_chooses_the_sample_but_does_not_renumber_it(self):
        times = [sample["time"] for sample in harness.replay(DEMO)]
        (cause,) = self.check(summary("--time", f"{times[200] / 1e9:.9f},", DEMO))
        self.assertGreaterEqual(int(re.search(r"--sample (\d+)", cause.command)[1]), 200)

    @harness.only_with("zydis")
    def test_of_several_recordings_the_right_one_is_named(self):
        alone = shutil.copy(DEMO, harness.scratch())
        named = {cause.reason: cause.command.split()[-1]
                 for cause in self.check(summary(DEMO, alone))}
        self.assertEqual(named, {"inferred": str(DEMO), "no-binary": alone})

    def test_a_directory_and_the_default_name(self):
        folder = harness.scratch()
        harness.record(folder / "perf.data", stacks(), "large", flags=["--threads"])
        self.check(summary(cwd=folder), cwd=folder)

    def test_standard_input(self):
        with DEMO.open("rb") as file:
            (cause,) = self.check(summary("-", stdin=file))
        self.assertIn("The last frame's file cannot be used",
                      harness.run("bash", "-c", cause.command).stdout)
        for name in "-", "/dev/stdin":
            piped = os.fsdecode(summary(name, input=DEMO.read_bytes(), text=False))
            self.assertRegex(causes(piped)[0].command, r"\Asuch as sample 0, .* only from a file")

    def test_a_chain_that_was_stored_without_its_dump_gets_no_command(self):
        stored = harness.scratch() / "stored.data"
        harness.unwcore("replay", "--keep-methods", "--strict", "-o", stored, DEMO)
        self.assertRegex(causes(summary("--sysroot", DEMO.parent, stored))[0].command,
                         r"\Asuch as sample \d+, .* only from a recording that has its dump")

    def test_stats_has_every_cause(self):
        found = self.check(harness.unwcore("stats", "--skew", "late", DEMO).stdout)
        listed = harness.stats("--skew", "late", DEMO)["causes"]
        self.assertEqual([(cause.reason, cause.chains) for cause in found],
                         [(cause["reason"], cause["chains"]) for cause in listed])
        for cause, entry in zip(found, listed):
            self.assertIn(f"--sample {entry['sample']} ", cause.command)
