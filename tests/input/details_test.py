# SPDX-License-Identifier: MIT
"""What the reader tells of a recording besides its chains."""
import time
import unittest

import builder as b
import harness
from builder import Event, Recording, column, read

USER_REGS, CALLCHAIN, BUILDID_MMAP, TRACEPOINT = 1, 2, 4, 8


class Details(unittest.TestCase):
    def test_the_recorder_its_command_and_its_clock(self):
        for order in "<>":
            rec = Recording(order=order)
            rec.features[b.VERSION] = rec.string("6.8.1")
            rec.features[b.CMDLINE] = rec.pack("I", 3) + rec.string("perf") + rec.string("record")
            rec.features[b.CLOCK_DATA] = rec.pack("IIQQ", 1, 1, 5000, 300)
            for form in rec.file, rec.pipe:
                _, end = read(form([rec.sample(400)]))
                self.assertEqual((end["recorder"], end["command"], end["wall_clock_offset"]),
                                 ("perf 6.8.1", "perf record", 4700))

    def test_a_real_recording_lies_between_its_start_and_its_end(self):
        before = time.time_ns()
        path = b.new_path()
        harness.record(path, "sh", "-c", "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done",
                       flags=["-k", "mono"])
        samples, end = read(path)
        self.assertLess(before, samples[0]["time"] + end["wall_clock_offset"])
        self.assertLess(samples[-1]["time"] + end["wall_clock_offset"], time.time_ns())
        self.assertEqual(end["recorder"].split(),
                         harness.run("perf", "--version").stdout.split()[::2])
        self.assertIn(" -k mono ", end["command"])

    def test_simpleperf_dates_the_end_of_a_recording(self):
        for clock, offset in (b"perf", 7 * 10**9 - 400), (b"realtime", 0):
            rec = Recording()
            rec.features[b.SIMPLEPERF_INFO] = b"\0".join(
                [b"simpleperf_version", b"1.build.0", b"clockid", clock, b"timestamp", b"7", b""])
            _, end = read(rec.file([rec.sample(100), rec.sample(400)]))
            self.assertEqual((end["recorder"], end["wall_clock_offset"]),
                             ("simpleperf 1.build.0", offset))

    def test_filtered_samples_are_not_lost(self):
        rec = Recording()
        _, end = read(rec.file([rec.side(13, rec.words(3), 1, misc=0),
                                rec.side(13, rec.words(40), 2, misc=1 << 15)]))
        self.assertEqual((end["lost_samples"], end["filtered_samples"]), (3, 40))

    def test_event_flags(self):
        for event, expected in [
                (Event(), 0), (Event(b.DWARF, flags=[22]), USER_REGS),
                (Event(b.PLAIN | b.CALLCHAIN), CALLCHAIN), (Event(flags=[34]), BUILDID_MMAP),
                (Event(b.PLAIN | b.BRANCH_STACK, branch_format=1 << 11), CALLCHAIN),
                (Event(b.PLAIN | b.BRANCH_STACK, branch_format=8), 0), (Event(kind=2), TRACEPOINT)]:
            _, end = read(Recording(event).file([]))
            self.assertEqual(end["event_flags"], [expected])

    def test_data_addresses(self):
        for fields, expected in (b.DWARF, [0x7000, 0]), (b.PLAIN, [0, 0]):
            rec = Recording(Event(fields))
            samples, _ = read(rec.file([rec.sample(1, addr=0x7000), rec.sample(2, addr=0)]))
            self.assertEqual(column(samples, "data_addr"), expected)
