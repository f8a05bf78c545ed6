# SPDX-License-Identifier: MIT
"""Cut, corrupt and foreign input."""
import gzip
import itertools
import random
import unittest

import builder as b
from builder import Event, Recording, column, read

REC = Recording(Event(b.DWARF, [4], name="mine"))
SAMPLES = [REC.sample(n + 1, regs={}, stack=bytes(40), chain=[b.IN_USER, n]) for n in range(12)]


class Damage(unittest.TestCase):
    def check(self, source, times, error, words, *options, **how):
        samples, end = read(source, *options, **how)
        self.assertEqual((column(samples, "time"), end["error"]), (list(times), error), end)
        self.assertIn(words, end["problem"])

    def test_every_whole_sample_before_a_cut_is_kept(self):
        chance = random.Random(3)
        for data, is_pipe in (REC.file(SAMPLES), False), (REC.pipe(SAMPLES), True):
            start = data.index(SAMPLES[0])
            ends = list(itertools.accumulate(map(len, SAMPLES), initial=start))
            for cut in [ends[3], ends[3] + 1, ends[3] + 8, ends[-1], len(data) - 1,
                        *chance.sample(range(start, len(data)), 25)]:
                whole = sum(end <= cut for end in ends[1:])
                error = 0 if is_pipe and cut in ends else b.E_DAMAGED
                self.check(data[:cut], range(1, whole + 1), error, "byte" if error else "",
                           chance.choice(["-m", "-s0"]), piped=chance.random() < 0.3)

    def test_a_cut_header(self):
        data = REC.file(SAMPLES)
        for cut in 8, 15, 16, 103, 104, 111, data.index(SAMPLES[0]) - 1:
            self.check(data[:cut], [], b.E_FORMAT, "cut off")
        self.check(REC.pipe([])[:16], [], b.E_DAMAGED, "before it describes")

    def test_a_killed_recording_and_an_empty_one(self):
        data = REC.file(SAMPLES)
        killed = data[:48] + bytes(8) + data[56:data.index(SAMPLES[5])]
        self.check(killed, range(1, 6), b.E_DAMAGED, "killed")
        self.check(REC.file([]), [], 0, "")

    def test_an_impossible_size_stops_the_stream(self):
        data = REC.file(SAMPLES[:2] + [bytes(8)] + SAMPLES[2:])
        self.check(data, [1, 2], b.E_DAMAGED, f"at byte {data.index(SAMPLES[2]) - 8}")

    def test_a_corrupt_record_costs_only_itself(self):
        good = SAMPLES[1]
        for bad in (good[:48] + REC.words(2**61) + good[56:], REC.record(9), REC.record(67),
                    good[:-16] + REC.words(41) + good[-8:], REC.record(10, bytes(9))):
            self.check(REC.file([SAMPLES[0], bad, SAMPLES[2]]), [1, 3], b.E_DAMAGED, "corrupt")

    def test_one_bad_file_of_a_directory_costs_only_its_rest(self):
        path = REC.directory([REC.round()], [[SAMPLES[0], SAMPLES[1][:20]], [], SAMPLES[2:4]])
        self.check(path, [1, 3, 4], b.E_DAMAGED, "of data.0")
        (path / "data.0").unlink()
        self.check(path, [3, 4], b.E_DAMAGED, "data.0 is missing")

    @unittest.skipUnless(b.has_zstd(), "built without zstd")
    def test_compressed_data_that_is_corrupt_or_ends_early(self):
        start = b.ZSTD_START + b.zstd_raw(b"".join(SAMPLES[:2]))
        self.check(REC.file(REC.compressed(start + b"\xff" * 9)), [1, 2], b.E_DAMAGED, "corrupt")
        self.check(REC.file(REC.compressed(start + b.zstd_raw(SAMPLES[2][:30]))), [1, 2],
                   b.E_DAMAGED, "cut off")
        self.check(REC.file([REC.record(83, REC.words(9))]), [], b.E_DAMAGED, "wrong length")

    @unittest.skipUnless(b.has_zstd(), "built without zstd")
    def test_whole_blocks_of_a_cut_compressed_record_are_kept(self):
        stream = b.ZSTD_START + b"".join(map(b.zstd_raw, SAMPLES))
        for kind, wrap, piped in itertools.product((81, 83), (REC.file, REC.pipe), (False, True)):
            data = wrap(REC.compressed(stream, kind=kind))
            for extra in 0, 9:
                cut = data.index(SAMPLES[4]) + len(SAMPLES[4]) + extra
                self.check(data[:cut], range(1, 6), b.E_DAMAGED, "cut off", piped=piped)

    def test_foreign_input(self):
        self.check(b"", [], b.E_FORMAT, "empty")
        self.check(b"", [], b.E_FORMAT, "empty", piped=True)
        self.check(b"\x7fELF" + bytes(200), [], b.E_FORMAT, "not a perf.data")
        self.check(gzip.compress(REC.file(SAMPLES)), [], b.E_FORMAT, "gzip")
        self.check(b.SCRATCH, [], b.E_FORMAT, "no file named data")
        self.check(b.new_path(), [], b.E_NOT_FOUND, "cannot open")

    def test_changed_bytes_never_crash_the_reader_or_the_writer(self):
        chance = random.Random(4)
        records = [REC.comm(0, "a"), REC.mmap(0, 0x1000, 64, "/a"), REC.fork(1, 2, 1), *SAMPLES[:2]]
        for _ in range(150):
            data = bytearray(chance.choice([REC.file, REC.pipe])(records))
            for _ in range(chance.randrange(1, 6)):
                data[chance.randrange(8, len(data))] = chance.choice([0, 1, 8, 127, 255])
            end = read(bytes(data), "-m", "-w", b.SCRATCH / "rewritten")[1]
            self.assertEqual(bool(end["error"]), bool(end["problem"]), end)
