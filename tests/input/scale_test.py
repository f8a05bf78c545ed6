# SPDX-License-Identifier: MIT
"""Memory stays flat, and the order right, as recordings grow."""
import unittest

import builder as b
from builder import Event, Recording, column, read

REC = Recording(Event(b.PLAIN | b.STACK_USER))
DUMP_SIZE = 32768
TEMPLATE = REC.sample(0, stack=bytes(8), room=DUMP_SIZE)


def sample(time):
    return TEMPLATE[:24] + REC.words(time) + TEMPLATE[32:]


def packed(record):
    if len(record) < DUMP_SIZE:
        return b.zstd_raw(record)
    return b.zstd_raw(record[:56]) + b.zstd_repeat(0xee, len(record) - 64) + b.zstd_raw(record[-8:])


def two_cpus(count, rounds=True):
    for start in range(1, count, 40):
        yield from map(sample, range(start, start + 40, 2))
        yield from map(sample, range(start + 1, start + 40, 2))
        yield REC.round() if rounds else b""


def compressed(records):
    return REC.file(REC.compressed(b.ZSTD_START + b"".join(map(packed, records))))


class Scale(unittest.TestCase):
    def peak_mib(self, source, count, *options, **how):
        samples, end = read(source, *options, **how)
        self.assertEqual((end["error"], end["late_records"]), (0, 0))
        self.assertTrue(column(samples, "time") == list(range(1, count + 1)))
        return end["peak_kib"] / 1024

    def check_peaks(self, *peaks_and_limits):
        """Call this last, so that a sanitizer still watches all the reading before the skip."""
        if b.SANITIZED:
            self.skipTest("a sanitizer has its own heap")
        for peak, limit in peaks_and_limits:
            self.assertLess(peak, limit)

    def test_a_file_and_a_pipe(self):
        data = REC.pipe(two_cpus(2400))
        path = b.save(data)
        self.addCleanup(path.unlink)
        self.check_peaks((self.peak_mib(path, 2400), 16), (self.peak_mib(path, 2400, "-m"), 24),
                         (self.peak_mib(data, 2400, piped=True), 16))

    def test_a_pipe_without_rounds(self):
        data = REC.pipe(two_cpus(2400, rounds=False))
        self.check_peaks((self.peak_mib(data, 2400, piped=True), 32))

    def test_a_long_first_round_in_a_pipe_is_still_sorted(self):
        many_cpus = [sample(time) for cpu in range(1, 101) for time in range(cpu, 1601, 100)]
        self.peak_mib(REC.pipe(many_cpus), 1600, piped=True)
        large_buffers = [REC.record(82), *map(sample, range(2, 1201)), sample(1)]
        self.peak_mib(REC.pipe(large_buffers), 1200, piped=True)

    @unittest.skipUnless(b.has_zstd(), "built without zstd")
    def test_compressed_with_and_without_rounds(self):
        self.check_peaks((self.peak_mib(compressed(two_cpus(8000)), 8000), 16),
                         (self.peak_mib(compressed(two_cpus(8000, rounds=False)), 8000), 40))

    def test_a_file_in_reverse_is_read_again_and_not_held(self):
        self.check_peaks((self.peak_mib(REC.file(map(sample, range(3000, 0, -1))), 3000, "-m"), 64))

    def test_a_directory(self):
        path = REC.directory([REC.round()], [map(sample, range(n, 1501, 3)) for n in (1, 2, 3)])
        self.check_peaks((self.peak_mib(path, 1500), 16))

    def test_exited_processes_are_forgotten(self):
        rec = Recording()

        def peak_kib(count):
            records = [rec.mmap(0, n << 12, 4096, "/lib") for n in range(60)]
            for n in range(2, count):
                records += [rec.fork(n, n, 1), rec.mmap(n, 0x8000, 16, "/own", pid=n),
                            rec.sample(n, pid=n), rec.exit(n, n), rec.round()]
            return read(rec.file(records), "-q")[1]["peak_kib"]
        self.check_peaks((peak_kib(15000), peak_kib(1500) + 4096))

    def test_a_sample_after_each_of_many_mappings(self):
        rec, count = Recording(), 20000
        records = []
        for n in range(1, count):
            start = (n * 7919 % count) << 12
            records += [rec.mmap(n, start, 4096, "/lib", offset=n), rec.sample(n, start)]
        samples, end = read(rec.file(records))
        self.assertTrue(column(samples, "offset") == list(range(1, count)))
        self.check_peaks((end["peak_kib"], 48 << 10))
