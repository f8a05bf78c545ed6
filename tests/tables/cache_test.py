# SPDX-License-Identifier: MIT
"""The rule cache on disk, through the command."""
import fcntl
import os
import random
import resource
import shutil
import subprocess
import time

import harness
import spinning

SAMPLES = harness.SOURCE / "testdata" / "samples.bin"
DEMO = SAMPLES.with_name("demo")


class Case(spinning.Case):
    def setUp(self):
        self.dir = harness.scratch() / "made" / "on demand"

    def cache(self, action, *arguments, **options):
        return harness.unwcore("cache", action, "--cache-dir", self.dir, *arguments, **options)

    def listed(self):
        return [line.split("\t") for line in self.cache("list").stdout.splitlines()]

    def files(self):
        return sorted(path for path in self.dir.rglob("*") if not path.is_dir())


class Replaying(Case):
    @classmethod
    def setUpClass(cls):
        cls.plain = harness.unwcore("replay", "--format", "jsonl", SAMPLES).stdout

    def assert_same(self, **options):
        done = harness.unwcore("replay", "--format", "jsonl", "--cache-dir", self.dir, SAMPLES,
                               **options)
        self.assertTrue(done.stdout == self.plain, "the cache changed the output")
        return done.stderr

    def test_cold_and_warm(self):
        self.assert_same()
        inodes = [path.stat().st_ino for path in self.files()]
        self.assertTrue(inodes)
        self.assert_same()
        self.assertEqual([path.stat().st_ino for path in self.files()], inodes)

    def test_a_damaged_entry_is_a_miss_and_is_mended(self):
        self.assert_same()
        entry = self.files()[0]
        whole, generator = entry.read_bytes(), random.Random(2)
        flips = [8, 16, *generator.sample(range(len(whole)), 3)]
        for damaged in [b"", whole[:40], whole[:-1], whole + b"\0", bytes(len(whole)),
                        *(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1:] for at in flips)]:
            entry.write_bytes(damaged)
            self.assertEqual(self.cache("verify", status=3).stdout, f"damaged\t{entry}\n")
            self.assert_same()
            self.assertEqual(entry.read_bytes(), whole)
        entry.unlink()
        os.mkfifo(entry)
        self.assert_same()
        self.cache("verify")

    def test_a_folder_that_cannot_be_written(self):
        self.dir.parent.touch()
        self.assertEqual(self.assert_same().count("cannot write to the cache"), 1)
        self.assertIn("Not a directory", self.cache("add", DEMO, status=1).stderr)

    def test_no_room_for_an_entry(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        self.assertIn("cannot write to the cache", self.assert_same(preexec_fn=limit))
        self.cache("add", DEMO, status=1, preexec_fn=limit)
        self.assertEqual(self.files(), [])


class FilesGone(Case):
    @classmethod
    def setUpClass(cls):
        cls.recorded = spinning.Recorded(*spinning.DEBUG_FRAME_ONLY)

    def setUp(self):
        super().setUp()
        self.recorded.clear()

    def chains(self, hot, *arguments):
        """Those of `hot` only: a rare sample in gcc's exit code has no table to cache."""
        samples, _ = self.recorded.replay("--no-symbols", *arguments)
        times = {sample["time"] for sample in hot}
        chains = [(sample["end"], [(frame["vaddr"], frame["method"]) for frame in sample["frames"]])
                  for sample in samples if sample["time"] in times]
        self.assertEqual(len(chains), len(hot))
        return chains

    def test_it_unwinds_with_every_binary_gone(self):
        spinning.place(self.recorded.kept, self.recorded.path)
        hot = self.assert_unwinds(self.recorded.replay())
        before = self.chains(hot, "--cache-dir", self.dir)
        nowhere = ("--sysroot", harness.scratch())
        self.assertNotEqual(self.chains(hot, *nowhere), before)
        self.assertEqual(self.chains(hot, "--cache-dir", self.dir, *nowhere), before)

    def test_a_stripped_copy_does_not_hide_the_full_one(self):
        harness.need("objcopy")
        harness.run("objcopy", "-S", self.recorded.kept, self.recorded.path)
        self.recorded.replay("--no-symbols", "--cache-dir", self.dir)
        spinning.place(self.recorded.kept, self.recorded.path)
        hot = self.assert_unwinds(self.recorded.replay("--cache-dir", self.dir))
        full = self.chains(hot)
        harness.run("objcopy", "-S", self.recorded.kept, self.recorded.path)
        self.assertEqual(self.chains(hot, "--cache-dir", self.dir), full)

    def test_another_build_lends_nothing(self):
        self.cache("add", spinning.build(self.recorded.path, "-DPAD=400"))
        self.assert_refused(self.recorded.replay("--cache-dir", self.dir))


class Upkeep(Case):
    @classmethod
    def setUpClass(cls):
        first = spinning.build(harness.scratch() / "spin", "-Wl,--build-id=0x" + "a0" * 20)
        cls.ids = [f"a{number}" * 20 for number in range(8)]
        cls.programs = [first.with_name(name) for name in cls.ids]
        for path in cls.programs:
            path.write_bytes(first.read_bytes().replace(b"\xa0" * 20, bytes.fromhex(path.name)))

    def test_add_and_list(self):
        harness.need("readelf")
        self.cache("add", self.programs[0], self.programs[0])
        (identifier, section, functions, size, _, state, path), = self.listed()
        frames = harness.run("readelf", "-wf", self.programs[0]).stdout
        self.assertEqual((identifier, section, state), (self.ids[0], ".eh_frame", "ok"))
        self.assertEqual(int(functions), frames.count(" FDE "))
        self.assertEqual(int(size), os.stat(path).st_size)

    def test_bad_files_do_not_stop_the_rest(self):
        done = self.cache("add", "absent", __file__, spinning.HERE, self.programs[0], status=1)
        for words in ("absent: No such file", "not an ELF file", "Is a directory"):
            self.assertEqual(done.stderr.count(words), 1, done.stderr)
        self.assertEqual(len(self.listed()), 1)

    def test_bad_usage(self):
        for arguments in (["add"], ["clean"], ["list", "more"], ["prune", "--max-size", "-1"],
                          ["prune", "--max-size", "1X"], ["prune", "--max-size", ""]):
            self.assertEqual(self.cache(*arguments, status=2).stderr.count("\n"), 1)
        self.assertIn("--cache-dir", harness.unwcore("cache", "list", status=2).stderr)
        self.assertIn("No such file", self.cache("list", status=1).stderr)

    def test_the_least_recently_used_go_first(self):
        self.cache("add", *self.programs[:4])
        for identifier, *_, path in self.listed():
            os.utime(path, (1000 + self.ids.index(identifier),) * 2)
        size = self.files()[0].stat().st_size
        self.cache("add", self.programs[0])
        self.cache("add", "--max-size", 3 * size, self.programs[4])
        self.assertEqual(sorted(row[0] for row in self.listed()), [self.ids[n] for n in (0, 3, 4)])
        self.cache("prune", "--max-size", f"{(size + 1) / 1024}KiB")
        self.assertEqual(len(self.listed()), 1)
        self.assertIn("larger", self.cache("add", "--max-size", 9, DEMO, status=1).stderr)

    def test_many_files_keep_to_the_cap_with_few_looks_at_the_folder(self):
        program, folder = self.programs[0].read_bytes(), harness.scratch()
        many = [folder / f"{number:040x}" for number in range(1, 201)]
        for path in many:
            path.write_bytes(program.replace(b"\xa0" * 20, bytes.fromhex(path.name)))
        self.cache("add", *many[:128])
        size = self.files()[0].stat().st_size
        # The first write removes one entry in 32, so that the second has room without a look.
        self.cache("add", "--max-size", 128 * size, *many[128:130])
        self.assertEqual(len(self.files()), 126)
        self.cache("add", "--max-size", 100 * size, *many[130:])
        self.assertIn(len(self.files()), range(97, 101))

    def test_prune_removes_only_what_is_ours_and_unused(self):
        self.cache("add", *self.programs[:2])
        good, misnamed = self.files()
        shutil.copy(good, misnamed)
        foreign, abandoned, busy = (good.with_name(good.name + end)
                                    for end in (".txt", ".tmp1", ".tmp2"))
        foreign.touch()
        abandoned.touch()
        with open(busy, "w") as writer:
            fcntl.flock(writer, fcntl.LOCK_EX)
            self.cache("prune")
        self.assertEqual(self.files(), sorted([good, foreign, busy]))
        self.cache("prune", "--max-size", 0)
        self.assertEqual(self.files(), [foreign])

    def start_writers(self):
        return [subprocess.Popen([harness.UNWCORE, "cache", "add", "--quiet", "--cache-dir",
                                  self.dir, *self.programs]) for _ in range(4)]

    def test_concurrent_writers(self):
        self.assertEqual([writer.wait() for writer in self.start_writers()], [0] * 4)
        self.assertEqual(sorted((row[0], row[5]) for row in self.listed()),
                         [(identifier, "ok") for identifier in self.ids])
        self.assertEqual(len(self.files()), len(self.ids))

    def test_killed_writers_leave_no_damaged_entry(self):
        self.dir.mkdir(parents=True)
        for delay in range(10):
            writers = self.start_writers()
            time.sleep(delay / 1000)
            for writer in writers:
                writer.kill()
                writer.wait()
            self.cache("verify")
            self.cache("prune", "--max-size", 0)
            self.assertEqual(self.files(), [])
