# SPDX-License-Identifier: MIT
"""Each form of recording can be packed, and each command gives the same for the pack."""
import resource
import shutil
import signal
import stat
import subprocess
import tarfile
import time

import builder
import harness
import packing
import spinning
from packing import CODE, PID

DEMO = harness.SOURCE / "testdata/samples.bin"
COMMANDS = [
    *(("replay", "--format", name) for name in
      ("script", "folded", "jsonl", "pprof", "firefox", "flamegraph", "perf")),
    ("replay", "--lines", "--skew=none"), ("replay", "--no-inline", "--strict", "-j2"),
    ("report", "--by=line"), ("stats",), ("stats", "--json"), ("explain", "--sample=4")]


class Commands(packing.Case):
    def assert_same(self, data, commands, *options):
        """The pack takes the recording's name, which some outputs show."""
        def outputs(*more):
            return [harness.unwcore(*command, *more, data, text=False).stdout
                    for command in commands]
        before = outputs(*options)
        self.make(*options, data)
        shutil.rmtree(self.origin)
        archive = shutil.make_archive(self.pack, "zip", self.pack)
        shutil.rmtree(self.pack)
        shutil.unpack_archive(archive, data)
        for command, output, expected in zip(commands, outputs(), before):
            self.assertTrue(output, command)
            self.assertEqual(output, expected, command)

    def test_precise_samples(self):
        spinning.place(DEMO.with_name("demo"), self.origin / "demo")
        self.assert_same(spinning.place(DEMO, self.origin / "perf.data"), COMMANDS)
        self.assertIn("holds stack contents", self.messages)

    def test_a_real_recording_without_build_ids(self):
        program = spinning.build(self.origin / "spin")
        data = harness.record(self.origin / "perf.data", program, flags=("-N", "-B"))
        self.assert_same(data, [packing.JSONL, ("stats", "--json")])
        self.assertIn(spinning.CHAIN, [harness.symbols(each)[:3] for each in harness.replay(data)])

    def test_one_of_unwcore_record_whose_program_has_gone(self):
        program = spinning.build(self.origin / "spin", "-Wl,--build-id=none")
        data, cache = self.origin / "perf.data", ("--buildid-dir", self.origin / "saved")
        done = harness.unwcore("record", "-o", data, *cache, program, status=None)
        if "perf_event_" in done.stderr and done.returncode:
            self.skipTest("this machine does not permit perf to record that")
        program.unlink()
        self.assert_same(data, [packing.JSONL, ("stats", "--json")], *cache)
        self.assertIn(spinning.CHAIN, [harness.symbols(each)[:3] for each in harness.replay(data)])
        self.assertNotIn("stack contents", self.messages)

    def test_arm_with_a_sysroot(self):
        with tarfile.open(harness.SOURCE / "testdata/qemu/fixtures.tar.xz") as archive:
            for name in "thumb", "thumb.none.data":
                (self.origin / name).write_bytes(archive.extractfile(name).read())
        self.assert_same(self.origin / name, [packing.JSONL], "--sysroot", self.origin)
        self.assertIn("1 binary", self.messages)


class Forms(packing.Case):
    def setUp(self):
        super().setUp()
        (self.origin / f"perf-{PID}.map").write_text(f"{CODE:x} 40 hot\n")
        self.records = packing.in_jit_code(self.rec)

    def test_a_file_and_then_its_pack(self):
        self.assertEqual(self.travel(self.save(*self.records)), [["hot"]])
        self.assertNotIn("stack contents", self.messages)
        for path in self.pack, *self.pack.rglob("*"):
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o700 if path.is_dir() else 0o600)
        harness.unwcore("pack", "-o", self.origin, self.pack)
        self.assertEqual(packing.contents(self.origin), packing.contents(self.pack))

    def test_standard_input(self):
        spinning.place(self.origin / f"perf-{PID}.map", self.origin / f"tmp/perf-{PID}.map")
        for data in self.rec.pipe(self.records), self.rec.file(self.records):
            self.pack = harness.scratch()
            self.make("--sysroot", self.origin, "-", input=data, text=False)
            self.assertEqual((self.pack / "recording").read_bytes(), data)
            self.assertEqual(self.replay(), [["hot"]])

    def test_a_directory_by_either_name(self):
        data = shutil.move(self.rec.directory(self.records[:1], [self.records[1:]]),
                           self.origin / "threads")
        (data / "notes").write_text("private")
        spinning.place(self.origin / f"perf-{PID}.map", data / f"perf-{PID}.map")
        for name in data, data / "data":
            self.pack = harness.scratch()
            self.make(name)
            self.assertEqual(sorted(packing.contents(self.pack / "recording")), ["data", "data.0"])
            self.assertEqual(self.replay(), [["hot"]])
        (self.pack / "recording/data.0").unlink()
        self.assertIn("recording/data.0: it is missing from the pack",
                      harness.unwcore("replay", self.pack, status=None).stderr)
        (data / "data.1").symlink_to("notes")
        self.pack = self.pack / "new"
        self.make(data, status=1)
        self.assertIn("data.1 is a link", self.messages)
        self.assertFalse(self.pack.exists())

    @harness.only_with("zstd")
    def test_compressed(self):
        stream = builder.ZSTD_START + builder.zstd_raw(b"".join(self.records))
        self.assertEqual(self.travel(self.save(*self.rec.compressed(stream))), [["hot"]])

    def test_a_cut_recording(self):
        data = self.origin / "perf.data"
        data.write_bytes(self.rec.pipe([*self.records, self.records[1][:-4]]))
        self.make(data, status=3)
        self.assertEqual(packing.names(harness.unwcore(*packing.JSONL, self.pack, status=3).stdout),
                         [["hot"]])


class Failures(packing.Case):
    def test_the_folder_has_to_be_named(self):
        self.assertIn("-o DIR", harness.unwcore("pack", DEMO, status=2).stderr)

    def test_nothing_is_replaced(self):
        kept = spinning.place(DEMO, self.pack / "recording")
        for self.pack in self.pack, kept:
            self.make(DEMO, status=1)
            self.assertIn("is there already", self.messages)
        self.assertEqual(packing.contents(kept.parent), {"recording": DEMO.read_bytes()})

    def test_nothing_is_left_of_what_is_no_recording(self):
        with open("/dev/zero", "rb") as endless:
            for name in __file__, self.origin / "absent", self.origin, "-":
                self.make(name, stdin=endless, status=1)
                self.assertFalse(self.pack.exists())

    def test_nor_after_a_failed_write(self):
        self.make(DEMO, status=1,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
        self.assertIn("cannot write", self.messages)
        self.assertFalse(self.pack.exists())

    def test_nor_after_a_signal_and_what_a_kill_leaves_is_no_pack(self):
        for number in signal.SIGTERM, signal.SIGKILL:
            with subprocess.Popen([harness.UNWCORE, "pack", "-o", self.pack, "-"],
                                  stdin=subprocess.PIPE) as process:
                while not (self.pack / "recording").exists():
                    self.assertIsNone(process.poll())
                    time.sleep(0.01)
                process.send_signal(number)
                process.wait()
            self.assertEqual(self.pack.exists(), number == signal.SIGKILL)
        harness.unwcore("replay", self.pack, status=1)
