# SPDX-License-Identifier: MIT
"""Leader sampling: the counts in a record become samples of each member of its group."""
import collections
import random
import unittest

import builder as b
import harness
import real
from builder import Event, Recording, column, read

ENABLED, RUNNING, ID, GROUP, LOST = 1, 2, 4, 8, 16
INHERIT = 1


def group(members=2, read_format=ID | GROUP, flags=(18,), **options):
    """Event N has the ids N + 1 and N + 1001, as if on two CPUs."""
    return Recording(*(Event(b.PLAIN | b.ID | b.READ | b.CALLCHAIN, [n + 1001, n + 1], config=n,
                             read_format=read_format, flags=flags) for n in range(members)),
                     **options)


def sample(rec, time, values, first_id=1, **rest):
    form = rec.events[0].read_format
    times = [0xeeee] * bin(form & (ENABLED | RUNNING)).count("1")
    lost = [0xeeee] * bool(form & LOST)
    if form & GROUP:
        words = [len(values), *times]
        for n, value in enumerate(values):
            words += [value, first_id + n, *lost]
    else:
        words = [values[0], *times, first_id, *lost]
    return rec.sample(time, counts=rec.words(*words), chain=[b.IN_USER, 5, time], **rest)


def rises(data):
    samples, end = read(data)
    assert (end["error"], end["samples"]) == (0, len(samples)), end
    return [(s["time"], s["event"], s["period"]) for s in samples]


class Counts(unittest.TestCase):
    def test_every_read_format_in_both_byte_orders(self):
        for form in (bits for bits in range(32) if bits & ID):
            expected = [(1, 0, 10), (1, 1, 3), (2, 0, 15), (3, 1, 4)]
            rec = group(read_format=form, order="<>"[form % 2])
            records = [sample(rec, 1, [10, 3]), sample(rec, 2, [25, 3]), sample(rec, 3, [25, 7])]
            self.assertEqual(rises(rec.file(records)),
                             [rise for rise in expected if form & GROUP or rise[1] == 0], form)

    def test_each_cpu_has_its_own_counters(self):
        rec = group()
        self.assertEqual(rises(rec.pipe([sample(rec, 1, [10, 0]), sample(rec, 2, [40, 0], 1001),
                                         sample(rec, 3, [11, 0], tid=9)])),
                         [(1, 0, 10), (2, 0, 40), (3, 0, 1)])

    def test_inherited_counters_are_each_thread_s_own(self):
        rec = group(flags=(18, INHERIT))
        self.assertEqual(rises(rec.file([
            sample(rec, 1, [10, 0]), sample(rec, 2, [40, 0], tid=9), sample(rec, 3, [50, 0]),
            rec.exit(4, 1, tid=9), rec.fork(5, 1, 1, tid=9), sample(rec, 6, [45, 0], tid=9),
            sample(rec, 7, [2, 0], tid=9)])),
            [(1, 0, 10), (2, 0, 40), (3, 0, 40), (6, 0, 45), (7, 0, 2)])

    def test_counts_of_unknown_events_leave_an_ordinary_sample(self):
        rec = group()
        self.assertEqual(rises(rec.file([sample(rec, 1, [10, 3], first_id=70)])), [(1, 0, 250)])

    def test_no_count_is_lost_between_batches(self):
        rec, chance, values, records = group(300), random.Random(3), [0] * 300, []
        for time in range(1, 12):
            values = [value + chance.randrange(4) for value in values]
            records.append(sample(rec, time, values))
        samples, _ = read(rec.file(records))
        totals = collections.Counter()
        for found in samples:
            totals[found["event"]] += found["period"]
            self.assertEqual(found["user_chain"], [5, found["time"]])
        self.assertEqual([totals[n] for n in range(300)], values)
        self.assertNotIn(0, column(samples, "period"))

    def test_a_member_has_its_leader_s_chains_and_the_periods_that_perf_gives(self):
        path = real.record("--no-inherit", event="{cpu-clock,page-faults}:uS")
        faults = harness.replay(path, "--event", "page-faults")
        leaders = {s["time"]: s["frames"] for s in harness.replay(path, "--event", "cpu-clock")}
        self.assertTrue(faults)
        self.assertEqual(column(faults, "period"),
                         [head[5] for head in real.heads(path) if "page-faults" in head[4]])
        self.assertEqual(column(faults, "frames"), [leaders[s["time"]] for s in faults])
