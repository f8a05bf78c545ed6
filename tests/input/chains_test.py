# SPDX-License-Identifier: MIT
"""The chains of LBR, of perf inject, of --off-cpu and of deferred unwinding. All are built."""
import json
import random
import subprocess
import unittest

import builder as b
import harness
import program
from builder import EXACT, IN_KERNEL, IN_USER, KERNEL, KERNEL_TEXT, USER, Event, Recording
from builder import column, read

CALL_SITES = 4 | 8
CALL_STACK, HW_INDEX = 1 << 11, 1 << 17
FALSE_TIME = 0xffffffff00000000


class Lbr(unittest.TestCase):
    def recording(self, fields=b.CALLCHAIN, branch_format=CALL_STACK, **options):
        return Recording(Event(b.PLAIN | b.BRANCH_STACK | fields, branch_format=branch_format),
                         **options)

    def chains(self, rec, **sample):
        (found,), _ = read(rec.file([rec.sample(1, **sample)]))
        return found["kernel_chain"], found["user_chain"], found["flags"] & CALL_SITES

    def test_the_callers_are_named_and_return_where_they_really_do(self):
        rec = self.recording()
        branches = [(call, program.start(name))
                    for (call, _), name in zip(program.calls(), program.NAMES)]
        sample, = program.replay(rec.file([*program.setup(rec), rec.sample(
            1, program.inside_leaf(), chain=[IN_USER, program.inside_leaf(), 77],
            branches=branches)]))
        self.assertEqual(harness.symbols(sample), program.NAMES)
        self.assertEqual([int(frame["ip"], 16) for frame in sample["frames"][1:]],
                         [after for _, after in program.calls()])

    def test_a_full_stack_with_or_without_an_index(self):
        branches = [(0x100 + n, 0x900) for n in range(32)]
        for order, index in ("<", 0), ("<", HW_INDEX), (">", HW_INDEX):
            rec = self.recording(branch_format=CALL_STACK | index, order=order)
            self.assertEqual(self.chains(rec, chain=[IN_USER, 0x1000], branches=branches),
                             ([], [0x1000, *range(0x100, 0x120)], CALL_SITES))

    def test_in_the_kernel_the_leaf_is_the_chain_s_or_else_the_last_callee(self):
        branches = [(KERNEL_TEXT + 9, KERNEL_TEXT), (0x20, 0x30), (0x10, 0x18), (0, 0)]
        for user, leaf in ([IN_USER, 0x33, 0x77], 0x33), ([], 0x30):
            self.assertEqual(self.chains(self.recording(), ip=KERNEL_TEXT, misc=KERNEL,
                                         chain=[IN_KERNEL, KERNEL_TEXT, *user], branches=branches),
                             ([KERNEL_TEXT], [leaf, 0x20, 0x10], CALL_SITES))

    def test_a_precise_call_is_not_its_own_caller(self):
        self.assertEqual(self.chains(self.recording(0), ip=0x20, misc=USER | EXACT,
                                     branches=[(0x20, 0x30), (0x10, 0x18)])[1], [0x20, 0x10])

    def test_other_branches_and_an_empty_stack_leave_the_kernel_s_chain(self):
        for rec, branches in (self.recording(branch_format=8), [(1, 2)]), (self.recording(), []):
            self.assertEqual(self.chains(rec, chain=[IN_USER, 5, 6], branches=branches),
                             ([], [5, 6], 0))


class Converted(unittest.TestCase):
    """perf inject --convert-callchain stores return addresses less one, and leaves no mark."""

    def replay(self, callers):
        rec = Recording(Event(b.PLAIN | b.CALLCHAIN))
        chain = [IN_KERNEL, KERNEL_TEXT, IN_USER, program.inside_leaf(), *callers]
        sample, = program.replay(rec.file([*program.setup(rec),
                                           rec.sample(1, KERNEL_TEXT, misc=KERNEL, chain=chain)]))
        self.assertEqual(sample["frames"][0]["method"], "kernel")
        return sample

    def test_the_chain_comes_out_whole_with_true_return_addresses(self):
        returns = [after for _, after in program.calls()]
        for count in 1, 3:
            sample = self.replay([after - 1 for after in returns[:count]])
            self.assertEqual(harness.symbols(sample), program.NAMES[:count + 1])
            self.assertEqual([int(f["ip"], 16) for f in sample["frames"][2:]], returns[:count])

    def test_one_such_address_among_others_is_junk(self):
        first, second, third = (after for _, after in program.calls())
        for callers, kept in ([first - 1, 77], 1), ([first, second - 1, third - 1], 2):
            self.assertEqual(harness.symbols(self.replay(callers)), program.NAMES[:kept])


class OffCpu(unittest.TestCase):
    def recording(self, field=b.RAW, name="offcpu-time", **options):
        fields = b.IDENTIFIER | b.PLAIN
        return Recording(Event(fields, [1], name="cpu-clock"),
                         Event(fields | field, [2], config=10, name=name), **options)

    def wait(self, rec, time, chain, pid=7, tid=8, **own):
        raw = rec.words(tid << 32 | pid, 1500, len(chain) + 1, IN_USER, *chain, 0) + bytes(4)
        return rec.sample(time, **{"ip": 0, "pid": 0, "period": 0, **own}, event=1, raw=raw)

    def test_a_sum_has_its_thread_its_period_and_its_chain(self):
        rec = self.recording()
        chain = [program.inside_leaf(), *(after for _, after in program.calls())]
        sample, = program.replay(rec.file([*program.setup(rec, 7), rec.sample(5, pid=7),
                                           self.wait(rec, FALSE_TIME, chain)]),
                                 "--event", "offcpu-time")
        self.assertEqual((sample["pid"], sample["tid"], sample["period"], harness.symbols(sample)),
                         (7, 8, 1500, program.NAMES))

    def test_a_direct_sample_has_nothing_of_the_thread_that_ran_before(self):
        for order in "<>":
            rec = self.recording(b.RAW | b.CALLCHAIN, order=order)
            record = self.wait(rec, 9, [5, 6], ip=KERNEL_TEXT, misc=KERNEL)
            for data in rec.file([record]), rec.pipe([record]):
                (s,), end = read(data)
                self.assertEqual((s["time"], s["tid"], s["ip"], s["flags"], s["user_chain"]),
                                 (9, 8, 5, 0, [5, 6]))
                self.assertEqual(end["counts_time"], [1, 1])

    def test_sums_come_last_with_the_last_true_time(self):
        new, old = self.recording(), self.recording(b.CALLCHAIN)
        for rec, total in [(new, self.wait(new, FALSE_TIME + 1, [5])),
                           (old, old.sample(FALSE_TIME, 5, event=1, chain=[IN_USER, 5]))]:
            rest = [rec.sample(30), rec.sample(20)]
            for source in (rec.pipe([rec.sample(10), total, rec.round(), rec.round(), *rest]),
                           rec.directory([total], [[rec.sample(10)], rest])):
                samples, end = read(source)
                self.assertEqual([(s["event"], s["time"]) for s in samples],
                                 [(0, 10), (0, 20), (0, 30), (1, 30)])
                self.assertEqual((end["late_records"], samples[-1]["user_chain"]), (0, [5]))

    def test_a_process_that_exited_long_ago_keeps_its_mappings(self):
        rec = self.recording()
        records = [rec.comm(1, "early", pid=7), rec.mmap(1, 0, 4096, "/a", pid=7), rec.exit(2, 7)]
        for pid in range(10, 1000):
            records += [rec.fork(pid, pid, 1), rec.exit(pid, pid)]
        (sample,), _ = read(rec.file([*records, self.wait(rec, FALSE_TIME, [5], tid=7)]))
        self.assertEqual((sample["comm"], sample["module"]), ("early", "/a"))

    def test_other_output_of_bpf_is_left_alone(self):
        rec = self.recording(name="bpf-output")
        self.assertEqual(column(read(rec.file([self.wait(rec, 1, [5])]))[0], "user_chain"), [[]])

    def test_a_chain_longer_than_its_record_is_damage(self):
        rec = self.recording()
        samples, end = read(rec.file([rec.sample(1, event=1, raw=rec.words(7, 1, 2**61) + bytes(4)),
                                      rec.sample(2)]))
        self.assertEqual((len(samples), end["problem"]),
                         (1, "an off-CPU sample is corrupt, and was left out"))


class Deferred(unittest.TestCase):
    REC = Recording(Event(b.PLAIN | b.CALLCHAIN))

    def in_call(self, time, pid, cookie):
        return self.REC.sample(time, pid=pid, misc=KERNEL,
                               chain=[IN_KERNEL, KERNEL_TEXT, b.IN_DEFERRED, cookie])

    def chain(self, time, pid, cookie):
        return self.REC.side(22, self.REC.words(cookie, 2, 5, cookie), time, pid)

    def test_calls_of_any_length_in_many_threads(self):
        chance, records, cookies, expected = random.Random(4), [], {}, []
        for time in range(1, 3000):
            pid = min(chance.randrange(1, 9), chance.randrange(1, 9))
            if pid in cookies and chance.random() < 0.6 / pid:
                records.append(self.chain(time, pid, cookies.pop(pid)))
            else:
                expected.append(cookies.setdefault(pid, time))
                records.append(self.in_call(time, pid, expected[-1]))
            if time % 5 == 0:
                records[-3:] = [*reversed(records[-3:]), self.REC.round()]
        for data, piped in (self.REC.file(records), False), (self.REC.pipe(records), True):
            samples, end = read(data, piped=piped)
            self.assertEqual(column(samples, "user_chain"),
                             [[] if cookie in cookies.values() else [5, cookie]
                              for cookie in expected])
            self.assertEqual(end["late_records"], 0)

    def test_a_sample_on_the_way_out_follows_its_chain(self):
        rounds = [self.REC.round()] * 2
        samples, _ = read(self.REC.file([
            self.chain(1, 7, 70), self.chain(2, 7, 70), self.chain(3, 8, 80), *rounds,
            self.in_call(4, 7, 70), self.in_call(5, 7, 71), self.in_call(6, 8, 80)]))
        self.assertEqual(column(samples, "user_chain"), [[5, 70], [], [5, 80]])

    def test_a_pipe_goes_on_once_a_chain_cannot_come(self):
        rounds = [self.REC.round()] * 2
        for proof in [self.REC.exit(2, 7)], [self.chain(2, 7, 71), *rounds, self.chain(9, 7, 72)]:
            with subprocess.Popen([b.DUMP, "-"], stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE) as dump:
                dump.stdin.write(self.REC.pipe([self.in_call(1, 7, 70), *proof, *rounds]))
                dump.stdin.flush()
                self.assertEqual(json.loads(dump.stdout.readline())["user_chain"], [])
                dump.communicate()
