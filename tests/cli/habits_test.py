# SPDX-License-Identifier: MIT
"""Usage, errors, exit statuses, files, pipes, terminals and signals."""
import os
import pathlib
import pty
import random
import resource
import select
import signal
import stat
import subprocess
import threading
import unittest

import harness
import scene
from harness import unwcore

ONE_LINE = r"\Aunwcore: [^\n]+\n\Z"
PATIENCE = 60


def start(*arguments, **options):
    streams = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    return subprocess.Popen([harness.UNWCORE, "replay", *arguments], **{**streams, **options},
                            env={**os.environ, "HOME": str(harness.HOME)},
                            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))


class Errors(unittest.TestCase):
    def refused(self, status, word, *arguments, **options):
        with self.subTest(arguments):
            done = unwcore(*arguments, status=status, **options)
            self.assertRegex(done.stderr, ONE_LINE)
            self.assertIn(str(word), done.stderr)
            self.assertFalse(done.stdout)

    def test_bad_usage(self):
        self.refused(2, "command")
        self.refused(2, "frobnicate", "frobnicate")
        self.refused(2, "--sample", "explain", scene.DEMO)
        self.refused(2, "xml", "stats", "--format", "xml")
        self.refused(2, "jsonl", "replay", scene.DEMO, "-o", harness.scratch() / "a.json")
        self.refused(2, "second", "stats", "a", "b")
        for *arguments, word in [
                ["--frob"], ["-x"], ["--format"], ["--strict=1"], ["--format", "xml"], ["-j", "0"],
                ["-j", "-1"], ["-j", "2x"], ["-j", "9" * 30], ["--skew", "early"], ["--pid", "a"],
                ["--cpu", "3-1"], ["--tid", "1,"], ["--time", "5"], ["--time", "2,1"],
                ["--weight", "heavy"]]:
            self.refused(2, word, "replay", scene.DEMO, *arguments, word)

    def test_bad_input(self):
        folder = harness.scratch()
        (folder / "empty").touch()
        (folder / "foreign").write_text("This is no recording.\n" * 20)
        for command in (["replay"], ["stats"], ["explain", "--sample", "0"]):
            for name in ("missing", "empty", "foreign", ""):
                self.refused(1, folder / name, *command, folder / name)
        self.refused(1, "perf.data", "replay", cwd=folder)
        self.refused(1, "standard input", "replay", "-", input="")
        self.refused(1, "--sysroot", "replay", "--sysroot", folder / "missing", scene.DEMO)

    def test_unwritable_output(self):
        folder = harness.scratch()
        self.refused(1, "No such file", "replay", "-o", folder / "no" / "file", scene.DEMO)
        self.refused(1, "Is a directory", "replay", "-o", folder, scene.DEMO)

    @unittest.skipUnless(os.path.exists("/dev/full"), "there is no /dev/full")
    def test_full_device(self):
        with open("/dev/full", "w") as full:
            for name in scene.FORMATS:
                self.refused(1, "No space", "replay", "--format", name, scene.DEMO, stdout=full)
            self.refused(1, "No space", "--help", stdout=full)

    def test_a_cut_recording_gives_what_is_intact(self):
        whole = scene.random_scene(random.Random(4), 50)
        kept = whole.records[:-20]
        whole.path.write_bytes(whole.recording.pipe(kept) + whole.records[-20][:30])
        del whole.samples[-10:]
        done = whole.run("-q", "-o", whole.root / "out.folded", status=3)
        self.assertRegex(done.stderr, ONE_LINE)
        self.assertEqual(scene.read_folded((whole.root / "out.folded").read_bytes()),
                         whole.totals())
        whole.run(command="stats", status=3)


class Files(unittest.TestCase):
    def setUp(self):
        self.folder = harness.scratch()
        self.expected = unwcore("replay", scene.DEMO).stdout

    def test_the_format_follows_from_the_name(self):
        for name, kind in [("a.folded", "folded"), ("a.jsonl", "jsonl"), ("a.pb.gz", "pprof"),
                           ("a.pprof", "pprof"), ("a.svg", "flamegraph"), ("a.data", "perf"),
                           ("a.json.gz", "firefox"), ("a.txt", "script")]:
            self.assertEqual(unwcore("replay", "-o", self.folder / name, scene.DEMO).stdout, "")
            unwcore("replay", "-o", self.folder / "other.svg", "--format", kind, scene.DEMO)
            self.assertEqual((self.folder / name).read_bytes(),
                             (self.folder / "other.svg").read_bytes())

    def test_a_failure_leaves_the_old_file(self):
        path = self.folder / "out"
        path.write_text("old")
        for name in scene.FORMATS:
            done = unwcore("replay", "--format", name, "-o", path, scene.DEMO, status=1,
                           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)))
            self.assertRegex(done.stderr, ONE_LINE)
        unwcore("replay", "-o", path, self.folder / "missing", status=1)
        self.assertEqual([(file, file.read_text()) for file in self.folder.iterdir()],
                         [(path, "old")])

    def test_the_recording_is_never_the_output(self):
        path = self.folder / "perf.data"
        path.write_bytes(scene.DEMO.read_bytes())
        unwcore("replay", "-o", path, cwd=self.folder, status=1)
        self.assertEqual(path.read_bytes(), scene.DEMO.read_bytes())

    def test_permissions(self):
        path = self.folder / "out"
        unwcore("replay", "-o", path, scene.DEMO, preexec_fn=lambda: os.umask(0o027))
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o640)
        path.chmod(0o600)
        unwcore("replay", "-o", path, scene.DEMO)
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)

    def test_a_symlink_stays_one(self):
        (self.folder / "link").symlink_to("target")
        for _ in ("dangling", "live"):
            unwcore("replay", "-o", self.folder / "link", scene.DEMO)
            self.assertTrue((self.folder / "link").is_symlink())
            self.assertEqual((self.folder / "target").read_text(), self.expected)

    def test_a_fifo(self):
        os.mkfifo(self.folder / "fifo")
        with start("-o", self.folder / "fifo", scene.DEMO):
            self.assertEqual((self.folder / "fifo").read_text(), self.expected)
        self.assertTrue((self.folder / "fifo").is_fifo())

    def test_a_descriptor_and_a_device(self):
        with open(self.folder / "out", "w+") as file:
            unwcore("replay", "-o", f"/proc/self/fd/{file.fileno()}", scene.DEMO,
                    pass_fds=[file.fileno()])
            self.assertEqual(file.read(), self.expected)
        self.assertEqual(unwcore("replay", "-o", "-", scene.DEMO).stdout, self.expected)
        unwcore("replay", "-o", os.devnull, scene.DEMO)
        self.assertTrue(pathlib.Path(os.devnull).is_char_device())

    def test_quiet(self):
        done = unwcore("replay", "--quiet", scene.DEMO)
        self.assertEqual((done.stdout, done.stderr), (self.expected, ""))


class Streams(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scene = scene.random_scene(random.Random(5), 4000)
        cls.piped = cls.scene.recording.pipe(cls.scene.records)
        cls.first_part = cls.scene.recording.pipe(cls.scene.records[:100])

    def test_a_closed_pipe_is_a_quiet_end(self):
        for name in scene.FORMATS:
            reading, writing = os.pipe()
            os.close(reading)
            self.assertEqual(self.scene.run("--format", name, stdout=writing).stderr, "")
            os.close(writing)

    def test_piped_input_is_written_as_it_comes(self):
        for jobs in "13":
            with start("-j", jobs, "--sysroot", self.scene.root, "-") as process:
                process.stdin.write(self.first_part)
                process.stdin.flush()
                self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0])
                output, _ = process.communicate(self.piped[len(self.first_part):])
            self.assertEqual(output, self.scene.output("script"))

    def test_a_stalled_pipe_holds_back_only_the_last_rounds(self):
        samples = [number for number, record in enumerate(self.scene.records) if record[0] == 9]
        for jobs in "128":
            with start("-j", jobs, "--format", "jsonl", "-", bufsize=0) as process:
                process.stdin.write(self.scene.recording.pipe(self.scene.records[:samples[2]]))
                for first, end in zip(samples[2:100], samples[3:]):
                    process.stdin.write(b"".join(self.scene.records[first:end]))
                    self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0])
                    process.stdout.readline()
                process.communicate()

    def test_without_stitching_a_cut_chain_holds_nothing_back(self):
        cut = scene.Scene([scene.Sample(["main", "mid", "leaf"]) for _ in range(20)])
        # A sample record ends with the valid size of its dump; keep one frame record of it.
        records = [record[:-8] + (16).to_bytes(8, "little") if record[0] == 9 else record
                   for record in cut.records]
        with start("--no-stitch", "--format", "jsonl", "--sysroot", cut.root, "-") as process:
            process.stdin.write(cut.recording.pipe(records))
            process.stdin.flush()
            self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0])
            output, _ = process.communicate()
        self.assertEqual(output.count(b'"end":"truncated"'), 20)

    def test_one_job_is_one_thread(self):
        with start("-j", "1", "-") as process:
            process.stdin.write(self.first_part)
            process.stdin.flush()
            process.stdout.readline()
            self.assertEqual(len(os.listdir(f"/proc/{process.pid}/task")), 1)

    def test_ctrl_c_waits_for_perf_to_finish(self):
        with start("--sysroot", self.scene.root, "-") as process:
            process.stdin.write(self.first_part)
            process.stdin.flush()
            select.select([process.stdout], [], [], PATIENCE)
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate(b"".join(self.scene.records[100:102]))
        self.assertEqual(process.returncode, 0)
        self.assertEqual(len(scene.read_script(output)),
                         sum(record[0] == 9 for record in self.scene.records[:102]))

    def test_a_signal_leaves_no_file(self):
        folder = harness.scratch()
        with start("-o", folder / "out", "-") as process:
            process.stdin.write(self.first_part)
            process.stdin.flush()
            harness.wait_for(lambda: any(file.stat().st_size for file in folder.iterdir()))
            process.terminate()
            self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assertEqual(list(folder.iterdir()), [])

    def test_a_recording_that_shrinks(self):
        path = harness.scratch() / "shrinking.data"
        path.write_bytes(self.scene.path.read_bytes())
        with start("-q", "-j", "1", path) as process:
            process.stdout.readline()
            os.truncate(path, 4096)
            _, errors = process.communicate()
        self.assertIn(process.returncode, (1, 3))
        self.assertRegex(errors.decode(), ONE_LINE)
        self.assertIn(f"{path}: the recording was cut or written to", errors.decode())

    def test_a_recording_that_is_overwritten(self):
        path, data = harness.scratch() / "overwritten.data", self.scene.path.read_bytes()
        for filler in b"\0", b"\xff":
            path.write_bytes(data)
            os.utime(path, (1, 1))
            with start("-q", "-j", "1", path) as process, path.open("r+b", 0) as file:
                process.stdout.readline()
                file.write(filler * len(data))
                _, errors = process.communicate()
            self.assertRegex(errors.decode(), ONE_LINE)
            self.assertIn(f"{path}: the recording was cut or written to", errors.decode())


class Terminals(unittest.TestCase):
    def setUp(self):
        try:
            self.screen, self.terminal = pty.openpty()
        except OSError:
            self.skipTest("there are no pseudo-terminals")
        self.addCleanup(os.close, self.screen)
        self.addCleanup(os.close, self.terminal)

    def test_no_binary_output(self):
        for name in ("pprof", "firefox", "perf"):
            done = unwcore("replay", "--format", name, scene.DEMO, stdout=self.terminal, status=2)
            self.assertRegex(done.stderr, ONE_LINE)
        self.assertFalse(select.select([self.screen], [], [], 0)[0])

    def test_no_input(self):
        self.assertIn("terminal", unwcore("replay", "-", stdin=self.terminal, status=1).stderr)

    def test_a_long_run_shows_its_progress_and_then_wipes_it(self):
        slow = scene.random_scene(random.Random(6), 2000)
        is_shown = threading.Event()

        def feed(pipe):
            with pipe:
                pipe.write(slow.recording.pipe([]))
                for record in slow.records:
                    pipe.write(record)
                    pipe.flush()
                    is_shown.wait(0.01)

        with start("--format", "folded", "-o", os.devnull, "-", stderr=self.terminal) as process:
            feeder = threading.Thread(target=feed, args=[process.stdin])
            feeder.start()
            shown = os.read(self.screen, 4096)
            is_shown.set()
            while b"complete" not in shown and select.select([self.screen], [], [], PATIENCE)[0]:
                shown += os.read(self.screen, 4096)
            feeder.join()
        self.assertRegex(shown.decode(), r"\A(\r\d+ MiB, \d+ samples)+\r +\runwcore: 2000 samples")
