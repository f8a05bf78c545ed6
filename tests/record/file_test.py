# SPDX-License-Identifier: MIT
"""The perf.data that `unwcore record` writes, for a later replay and for perf."""
import unittest

import harness
import real
import spinning
from recorder import DEPTH, WAIT_SECONDS, record, spins, started, workload


class Finished(unittest.TestCase):
    def test_a_replay_repeats_the_summary(self):
        data, done = record(workload(), "spin", 20, "huge", 20)
        later = harness.unwcore("replay", "--format", "folded", data).stderr
        self.assertIn("deeper than the largest dump", later)
        self.assertIn(later, done.stderr)

    def test_perf_finds_the_build_ids_and_the_saved_program(self):
        harness.need("perf")
        program = spinning.place(workload(), harness.scratch() / "gone")
        data, _ = record(program, "spin", 30)
        identifier = harness.build_id(program)
        program.unlink()
        self.assertIn(f"{identifier} {program}\n",
                      harness.run("perf", "buildid-list", "-f", "-i", data).stdout)
        self.assertIn(("spin", "main"), {tuple(symbol for symbol, _ in chain[:2])
                                         for chain in real.chains(data)})

    def test_dumps_are_kept_only_if_they_are_asked_for(self):
        data, _ = record(workload(), "deep", 30)
        self.assertNotIn(b"SECRET-ON-THE-STACK", data.read_bytes())
        hint = "'unwcore record --keep-dumps'"
        self.assertIn(hint, harness.unwcore("explain", "--sample", 0, data).stdout)
        if harness.is_built_with("libunwind"):
            self.assertIn(hint, harness.unwcore("verify", data, status=1).stderr)
        if not harness.is_built_with("zstd"):
            _, done = record("--keep-dumps", "true", status=1)
            self.assertIn("built without zstd", done.stderr)
            return
        data, _ = record("--keep-dumps", workload(), "deep", 30)
        samples = harness.replay(data)
        self.assertEqual({harness.symbols(sample).count("descend") for sample in spins(samples)},
                         {DEPTH})
        self.assertEqual(len(real.heads(data)), len(samples))
        self.assertRegex(harness.unwcore("explain", "--sample", len(samples) // 2, data).stdout,
                         r"\n +rule ")


class Growing(unittest.TestCase):
    def test_cut_chains_do_not_wait_for_samples_that_never_come(self):
        data = harness.scratch() / "perf.data"
        with started(harness.UNWCORE, "record", "-o", data, workload(), "huge", 30,
                     "sync") as recorder:
            recorder.stdout.readline()
            harness.wait_for(lambda: spins(harness.replay(data, status=None)))
            self.assertEqual({sample["end"] for sample in spins(harness.replay(data, status=None))},
                             {"truncated"})

    def test_other_records_do_not_pile_up_in_memory_between_rare_samples(self):
        data = harness.scratch() / "perf.data"
        with started(harness.UNWCORE, "record", "-e", "alignment-faults", "-o", data, workload(),
                     *["thread", 0] * 2000, "sync") as recorder:
            recorder.stdout.readline()
            harness.wait_for(lambda: data.stat().st_size > 100000)
            recorder.communicate(timeout=WAIT_SECONDS)
        harness.need("perf")
        tasks = harness.run("perf", "script", "--show-task-events", "-i", data).stdout
        self.assertEqual((tasks.count("RECORD_FORK"), tasks.count("RECORD_EXIT")), (2000, 2001))
