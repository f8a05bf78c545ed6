# SPDX-License-Identifier: MIT
"""Rewritten recordings, as the real perf and the reader see them."""
import itertools
import os
import unittest

import builder as b
import harness
import real
from builder import Event, Recording, column, read

KEPT = "time", "pid", "tid", "comm", "event", "period", "cpu", "ip", "kernel_chain", "user_chain"


def rewrite(source, piped=False):
    """With the chains that the kernel made."""
    path = b.new_path()
    if piped:
        source = b.save(source) if isinstance(source, bytes) else source
        harness.run("sh", "-c", '"$0" -q -w /dev/fd/3 "$1" 3>&1 >/dev/null | cat >"$2"', b.DUMP,
                    source, path)
    else:
        assert read(source, "-q", "-w", path)[1]["error"] in (0, b.E_DAMAGED)
    return path


def essence(source):
    samples, end = read(source)
    for sample in samples:  # a caller at 0 cannot be stored
        sample["user_chain"] = list(itertools.takewhile(bool, sample["user_chain"]))
    return ([[sample.get(key) for key in (*KEPT, "module", "build_id")] for sample in samples],
            end["events"], end["lost_samples"])


class Rewriting(unittest.TestCase):
    def test_perf_reads_every_form_rewritten_to_a_file_and_to_a_pipe(self):
        sources = [real.record(), real.record(piped=True), real.record("--threads")]
        for source in sources + [real.record("-z")] * b.has_zstd():
            for piped in False, True:
                with self.subTest(source=source, piped=piped):
                    path = rewrite(source, piped)
                    self.assertEqual(sorted(real.heads(path)), sorted(real.heads(source)))
                    self.assertEqual(essence(path), essence(source))
                    self.assertIn(" cpu-clock:u: ", real.script(path, "-G"))

    @unittest.skipUnless(os.access("/sys/kernel/tracing/events", os.R_OK), "no tracepoints")
    def test_tracepoints_keep_their_fields(self):
        for recorded_to_pipe in False, True:
            source = real.record(event="sched:sched_process_fork", piped=recorded_to_pipe)
            expected = real.script(source, "-G", "-F", "tid,event,trace")
            self.assertIn("child_pid=", expected)
            self.assertEqual(read(source)[1]["events"][0]["name"], "sched:sched_process_fork")
            for piped in False, True:
                path = rewrite(source, piped)
                self.assertEqual(real.script(path, "-G", "-F", "tid,event,trace"), expected)

    def test_the_corpus(self):
        for source in harness.shared("corpus", "formats").glob("*.data*"):
            if "compressed" in source.name and not b.has_zstd():
                continue
            for piped in False, True:
                with self.subTest(source.name, piped=piped):
                    path = rewrite(source, piped)
                    samples = read(source)[0]
                    self.assertEqual(essence(path)[0], essence(source)[0])
                    self.assertEqual(list(map(int, real.script(path, "-G", "-F", "tid").split())),
                                     column(samples, "tid"))

    def test_no_registers_or_stack_bytes_remain(self):
        for order in "<>":
            rec = Recording(Event(2**24 - 1, [1], read_format=31, name="all"), order=order,
                            attr_size=144)
            secret = dict.fromkeys(range(24), int.from_bytes(b"secretly", "big"))
            source = rec.file([rec.sample(1, regs=secret, interrupt_regs=secret, chain=[1, 2],
                                          stack=b"secretly" * 9, branches=[(1, 2)])])
            for piped in False, True:
                path = rewrite(source, piped)
                self.assertEqual(essence(path), essence(source))
                self.assertNotIn(b"secret", path.read_bytes())
                self.assertNotIn(b"terces", path.read_bytes())

    def test_callers_are_stored_inside_their_calls(self):
        rec = Recording(Event(b.PLAIN | b.CALLCHAIN))
        path = rewrite(rec.file([
            rec.sample(1, misc=b.KERNEL, chain=[b.IN_KERNEL, 16, 32, b.IN_USER, 48, 64]),
            rec.sample(2, chain=[b.IN_USER, 16, 0, 32])]))
        self.assertIn(rec.words(6, b.IN_KERNEL, 16, 32, b.IN_USER, 48, 63), path.read_bytes())
        self.assertEqual(column(read(path)[0], "user_chain"), [[48, 64], [16]])

    def test_a_chain_is_cut_to_what_a_record_holds(self):
        rec = Recording(Event(b.PLAIN | b.CALLCHAIN))
        chain = list(range(1, 8186))
        samples, end = read(rewrite(rec.file([rec.sample(1, chain=chain)])))
        self.assertEqual((end["error"], samples[0]["user_chain"]), (0, chain[:-1]))

    def test_a_damaged_recording_becomes_a_whole_one(self):
        rec = Recording()
        samples, end = read(rewrite(rec.pipe([rec.sample(1), rec.sample(2)])[:-3]))
        self.assertEqual((column(samples, "time"), end["error"]), ([1], 0))

    @unittest.skipUnless(os.path.exists("/dev/full"), "there is no /dev/full")
    def test_a_full_disk(self):
        rec = Recording()
        self.assertEqual(read(rec.file([rec.sample(1)]), "-w", "/dev/full")[1]["error"], b.E_IO)


class Replay(unittest.TestCase):
    def test_a_rewritten_recording_replays_to_the_same_chains(self):
        samples, path = harness.SOURCE / "testdata" / "samples.bin", b.new_path()
        harness.unwcore("replay", "--format", "perf", "-o", path, samples)
        before, after = ([(sample["end"] == "complete", [frame["ip"] for frame in sample["frames"]])
                          for sample in harness.replay(each, "--sysroot", samples.parent)]
                         for each in (samples, path))
        self.assertTrue(before == after, f"{sum(x != y for x, y in zip(before, after))} differ")

    def test_perf_shows_the_chains_that_replay_finds(self):
        source, path, program = real.record(), b.new_path(), str(real.command()[0])
        harness.unwcore("replay", "--format", "perf", "-o", path, source)
        samples = harness.replay(source, "--no-inline")
        chains = real.chains(path)
        self.assertEqual([[module for _, module in chain] for chain in chains],
                         [[frame.get("module") or "[unknown]" for frame in sample["frames"]]
                          for sample in samples])
        self.assertIn([("spin", program), ("main", program)], [chain[:2] for chain in chains])
        report = harness.run("perf", "report", "-f", "-i", path, "--stdio", "--children", "-g",
                             "none", "--sort", "sym").stdout
        self.assertRegex(report, r"\d\d\.\d\d% +0\.00% +\[\.\] main")
        self.assertLess(20 * path.stat().st_size, source.stat().st_size)
