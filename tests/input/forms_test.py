# SPDX-License-Identifier: MIT
"""Containers, byte orders, sample layouts and time order, on built recordings."""
import json
import random
import subprocess
import unittest

import builder as b
import harness
from builder import Event, Recording, column, read


def story(rec):
    return [rec.comm(1, "prog", is_exec=True), rec.mmap(2, 0x1000, 0x1000, "/bin/prog", offset=64),
            rec.sample(30, 0x1003), rec.sample(10, 0x1001), rec.round(), rec.sample(20, 0x1002)]


class Containers(unittest.TestCase):
    def check_story(self, source, *options, **how):
        samples, end = read(source, *options, **how)
        self.assertEqual((end["error"], end["problem"]), (0, ""))
        self.assertEqual([(s["time"], s["comm"], s["module"], s["offset"]) for s in samples],
                         [(10 * n, "prog", "/bin/prog", 64 + n) for n in (1, 2, 3)])
        return end

    def test_files_and_pipes_in_both_byte_orders(self):
        for order in "<>":
            rec = Recording(Event(ids=[5], name="mine", flags=(18, 16 if order == "<" else 15)),
                            order=order)
            for data in rec.file(story(rec)), rec.file(story(rec), 32), rec.pipe(story(rec)):
                for options, piped in ([], False), (["-m"], False), (["-m"], True):
                    end = self.check_story(data, *options, piped=piped)
                    self.assertEqual(end["events"], [{"name": "mine", "precise_ip": 2}])
                    self.assertEqual(end["machine"], "x86_64")

    def test_attr_sizes(self):
        for size in 64, 72, 80, 96, 104, 112, 120, 128, 136, 144, 176, 256:
            rec = Recording(Event(b.PLAIN | b.ID, [7]), Event(b.PLAIN | b.ID, [8]), attr_size=size)
            self.check_story(rec.file(story(rec)))
            self.check_story(rec.pipe(story(rec)))

    def test_unknown_records_features_and_payloads_are_skipped(self):
        rec = Recording()
        rec.features[200] = b"later"
        decoy = rec.sample(15)
        extras = [rec.record(40, b"odd"), rec.record(200),
                  rec.record(71, rec.words(len(decoy), 0, 0, 0, 0)) + decoy,
                  rec.record(66, rec.pack("I", len(decoy))) + decoy,
                  rec.record(32769, bytes(8), misc=9) + bytes(9 << 16)]
        for data in rec.file(extras + story(rec)), rec.pipe(extras + story(rec)):
            for piped in False, True:
                self.assertEqual(self.check_story(data, piped=piped)["unknown_records"], 3)

    @unittest.skipUnless(b.has_zstd(), "built without zstd")
    def test_one_zstd_stream_runs_through_all_compressed_records(self):
        rec = Recording()
        stream = b.ZSTD_START + b"".join(map(b.zstd_raw, story(rec)))
        for kind in 81, 83:
            for piece in 1, 13, 60000:
                records = [part + rec.record(82) for part in rec.compressed(stream, piece, kind)]
                self.check_story(rec.file(records), "-m")
                self.check_story(rec.pipe(records), piped=True)

    def test_a_directory_is_merged_by_time(self):
        rec = Recording()
        comm, mmap, third, first, _, second = story(rec)
        path = rec.directory([comm], [[first, third], [], [second, mmap]] + [[]] * 9)
        self.check_story(path, "-m")
        self.check_story(path / "data")

    def test_a_pipe_yields_samples_before_it_ends(self):
        rec = Recording()
        with subprocess.Popen([b.DUMP, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dump:
            last = rec.sample(2)
            dump.stdin.write(rec.pipe([rec.sample(1), rec.round(), rec.round(), last[:11]]))
            dump.stdin.flush()
            self.assertEqual(json.loads(dump.stdout.readline())["time"], 1)
            rest = dump.communicate(last[11:])[0]
        self.assertEqual(json.loads(rest.splitlines()[0])["time"], 2)

    def test_lost_and_late_records_are_counted(self):
        rec = Recording()
        samples, end = read(rec.file([
            rec.side(2, rec.words(0, 5), 1), rec.side(2, rec.words(0, 6), 2),
            rec.side(13, rec.words(3), 3), rec.sample(20), rec.round(), rec.round(),
            rec.sample(10)]))
        self.assertEqual(column(samples, "time"), [20, 10])
        self.assertEqual((end["lost_records"], end["lost_samples"], end["late_records"]),
                         (11, 3, 1))

    def test_rounds_of_several_cpus_come_out_sorted_and_stable(self):
        rec, chance, records, made = Recording(), random.Random(1), [], []
        for turn in range(20):
            for _ in range(chance.randrange(6)):
                for time in sorted(chance.randrange(100) + 50 * turn + 1 for _ in range(40)):
                    made.append((time, len(made)))
                    records.append(rec.sample(*made[-1]))
            records.append(rec.round())
        samples, _ = read(rec.file(records))
        self.assertEqual([(s["time"], s["ip"]) for s in samples], sorted(made))


class Layouts(unittest.TestCase):
    def test_any_set_of_fields(self):
        chance = random.Random(2)
        for _ in range(60):
            events = [Event(chance.getrandbits(25) | b.IDENTIFIER | b.TIME, [n + 1, n + 101],
                            read_format=chance.getrandbits(5), period=77,
                            branch_format=chance.getrandbits(1) << 17) for n in range(8)]
            rec = Recording(*events, order=chance.choice("<>"))
            samples, end = read(rec.file(
                rec.sample(n + 1, 0x1234, pid=8, tid=9, event=n, chain=[b.IN_USER, 5, 6],
                           regs={b.X86_SP: 0x7000}, abi=chance.choice([2, 6]), room=24,
                           stack=b"12345678", branches=[(1, 2)] * chance.randrange(3),
                           counters=chance.random() < 0.2, addr=0xeeee) for n in range(8)))
            self.assertEqual((end["problem"], len(samples)), ("", 8))
            for n, (event, sample) in enumerate(zip(events, samples)):
                for bit, key, present, absent in [
                        (b.TIME, "event", n, None), (b.IP, "ip", 0x1234, 0), (b.TID, "tid", 9, -1),
                        (b.CPU, "cpu", 3, 2**32 - 1), (b.PERIOD, "period", 250, 77),
                        (b.CALLCHAIN, "user_chain", [5, 6], []), (b.ADDR, "data_addr", 0xeeee, 0),
                        (b.STACK_USER, "stack", b"12345678".hex(), "")]:
                    self.assertEqual(sample[key], present if event.fields & bit else absent)
                if event.fields & b.REGS_USER and rec.order == "<":
                    self.assertEqual(sample["regs"][7], 0x7000)

    def test_side_band_records_go_by_their_own_event(self):
        rec = Recording(Event(b.PLAIN | b.IDENTIFIER, [1]),
                        Event(b.PLAIN | b.IDENTIFIER | b.CPU | b.STREAM_ID, [2]))
        stranger = Recording(Event(b.PLAIN | b.IDENTIFIER, [9])).sample(2)
        samples, end = read(rec.file([rec.sample(1), rec.sample(9), stranger,
                                      rec.mmap(5, 0x1000, 16, "/a", event=1)]))
        self.assertEqual((column(samples, "module"), end["unknown_records"]), ([None, "/a"], 1))

    def test_without_times_the_order_is_that_of_the_file(self):
        for event in Event(b.IP | b.TID), Event(flags=()):
            rec = Recording(event)
            samples, _ = read(rec.file([
                rec.mmap(0, 0x1000, 16, "/a"), rec.sample(1), rec.mmap(0, 0x1000, 16, "/b"),
                rec.sample(2)]))
            self.assertEqual(column(samples, "module"), ["/a", "/b"])

    def test_unnamed_events_get_the_names_that_perf_gives(self):
        harness.need("perf")
        kinds = [(0, n) for n in range(10)] + [(1, n) for n in range(10)] + [
            (3, 0), (3, 0x10002), (3, 0x103), (3, 0x10200), (4, 0x1a8)]
        flags = [(), (20,), (19,), (5, 6), (5, 6, 20), (4, 20), (15, 16), (16, 20), (5, 15, 20)]
        rec = Recording(*(Event(b.PLAIN | b.ID, [n + 1], kind, config, flags=(18, *flags[n % 9]))
                          for n, (kind, config) in enumerate(kinds)))
        path = b.save(rec.file([rec.sample(1)]))
        self.assertEqual(column(read(path)[1]["events"], "name"),
                         harness.run("perf", "evlist", "-i", path).stdout.splitlines())
