# SPDX-License-Identifier: MIT
"""The recorded program keeps its streams, limits and signals, and the file survives its end."""
import contextlib
import fcntl
import os
import pty
import re
import resource
import signal
import termios
import tty
import unittest

import harness
from recorder import WAIT_SECONDS, need_perf_events, record, spins, started, workload


def recording(*command, **options):
    need_perf_events()
    data = harness.scratch() / "perf.data"
    return data, started(harness.UNWCORE, "record", "-o", data, "--", *command, **options)


class Inheritance(unittest.TestCase):
    def test_streams(self):
        _, done = record("-q", "sh", "-c", "cat; echo warning >&2", input="a\nb\n")
        self.assertEqual((done.stdout, done.stderr), ("a\nb\n", "warning\n"))

    def test_options_after_the_command_are_its_own(self):
        self.assertEqual(record("echo", "-o", "x", "--help", "--")[1].stdout, "-o x --help --\n")

    def test_signals_limits_and_descriptors_are_as_without_the_recorder(self):
        def prepare():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
            resource.setrlimit(resource.RLIMIT_NOFILE,
                               (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            os.close(0)

        # libtool's wrapper is a shell script, which would change some of these.
        hidden = harness.BUILD / ".libs"
        command = hidden / "unwcore" if (hidden / "unwcore").exists() else harness.UNWCORE
        options = {"preexec_fn": prepare, "env": {"LD_LIBRARY_PATH": str(hidden)}}
        need_perf_events()
        for probe in (["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"],
                      ["cat", "/proc/self/limits"], ["ls", "/proc/self/fd"]):
            recorded = harness.run(command, "record", "-o", harness.scratch() / "a", *probe,
                                   **options)
            self.assertEqual(recorded.stdout, harness.run(*probe, **options).stdout)


class Status(unittest.TestCase):
    def test_an_exit_status_is_reported_and_passed_on(self):
        data, done = record("sh", "-c", f"{workload()} spin 20; exit 7", status=7)
        self.assertIn("sh exited with status 7", done.stderr)
        self.assertTrue(spins(harness.replay(data)))

    def test_a_death_by_signal(self):
        _, done = record("sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL)
        self.assertIn("killed by signal 9", done.stderr)

    def test_a_command_that_cannot_run_leaves_the_old_file(self):
        need_perf_events()
        folder = harness.scratch()
        (folder / "perf.data").write_text("old")
        for command, status in (("no-such-program", 127), ("./perf.data", 126)):
            done = harness.unwcore("record", command, cwd=folder, status=status,
                                   env={"PATH": "/usr/bin:/bin"})
            self.assertIn(f"cannot run {command}", done.stderr)
            self.assertEqual([path.read_text() for path in folder.iterdir()], ["old"])

    def test_the_program_does_not_run_if_the_output_cannot_be_written(self):
        _, done = record("echo", "ran", name="missing/perf.data", status=1)
        self.assertEqual(done.stdout, "")

    def test_the_program_is_waited_for_when_the_output_fails(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 10,) * 2)

        script = f"{workload()} deep 150; read x; echo finished"
        _, run = recording("sh", "-c", script, preexec_fn=limit_files)
        with run as recorder:
            self.assertIn("File too large", recorder.stderr.readline())
            self.assertIn("waiting for sh to exit", recorder.stderr.readline())
            self.assertIsNone(recorder.poll())
            self.assertEqual(recorder.communicate(timeout=WAIT_SECONDS)[0], "finished\n")
            self.assertEqual(recorder.returncode, 1)

    def test_the_status_is_passed_on_when_the_outputs_reader_has_left(self):
        with started(harness.UNWCORE, "record", "--format", "jsonl", "sh", "-c",
                     f"read x; {workload()} spin 20; exit 7") as recorder:
            recorder.stdout.close()
            recorder.stdin.close()
            self.assertEqual((recorder.stderr.read(), recorder.wait(WAIT_SECONDS)), ("", 7))

    def test_children_that_live_on_are_mentioned(self):
        for script, is_mentioned in ("sleep 60 & true", True), ("true | cat", False):
            with recording("sh", "-c", script)[1] as recorder:
                recorder.wait(WAIT_SECONDS)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(recorder.pid, signal.SIGKILL)
                self.assertEqual("still running" in recorder.stderr.read(), is_mentioned)

    def test_no_samples_still_give_a_file(self):
        data, done = record("-F", 1, "true")
        self.assertIn("no sample was taken: the program hardly ran", done.stderr)
        self.assertIn("the event was too rare", record("-e", "emulation-faults", "true")[1].stderr)
        self.assertEqual(harness.replay(data), [])


class Signals(unittest.TestCase):
    def test_those_that_end_the_program_give_a_whole_file(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            data, run = recording(workload(), "forever",
                                  preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
            with self.subTest(number), run as recorder:
                recorder.stdout.readline()
                recorder.send_signal(number)
                self.assertEqual(recorder.wait(WAIT_SECONDS), 128 + number)
                self.assertGreater(len(spins(harness.replay(data))), 10)

    def test_a_script_can_interrupt_its_background_job(self):
        data, run = recording(workload(), "forever",
                              preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
        with run as recorder:
            recorder.stdout.readline()
            recorder.send_signal(signal.SIGINT)
            self.assertEqual(recorder.wait(WAIT_SECONDS), 128 + signal.SIGTERM)
        self.assertTrue(spins(harness.replay(data)))

    def test_a_user_signal_is_passed_on_and_ends_nothing(self):
        script = f"trap 'echo got' USR1; echo ready; read x; {workload()} spin 20"
        data, run = recording("dash", "-c", script)
        with run as recorder:
            recorder.stdout.readline()
            recorder.send_signal(signal.SIGUSR1)
            self.assertEqual(recorder.stdout.readline(), "got\n")
            recorder.communicate(timeout=WAIT_SECONDS)
            self.assertEqual(recorder.returncode, 0)
        self.assertTrue(spins(harness.replay(data)))

    def test_the_file_is_finished_while_a_deaf_program_goes_on(self):
        data, run = recording("sh", "-c", f"trap '' TERM; {workload()} spin 30 sync; exit 5")
        with run as recorder:
            recorder.stdout.readline()
            recorder.terminate()
            self.assertRegex(recorder.stderr.readline(), r"\d+ samples")
            self.assertTrue(spins(harness.replay(data)))
            self.assertIsNone(recorder.poll())
            recorder.communicate(timeout=WAIT_SECONDS)
            self.assertEqual(recorder.returncode, 5)

    def test_kill_9_leaves_a_file_that_opens_and_a_program_that_runs(self):
        data, run = recording(workload(), "spin", 40, "sync", "sync")
        with run as recorder:
            recorder.stdout.readline()
            harness.wait_for(lambda: len(spins(harness.replay(data, status=None))) > 10)
            recorder.kill()
            recorder.wait()
            print(file=recorder.stdin, flush=True)
            self.assertTrue(recorder.stdout.readline())
        samples = spins(harness.replay(data, status=None))
        self.assertGreater(len(samples), 10)
        self.assertEqual({(harness.symbols(sample)[1], sample["end"]) for sample in samples},
                         {("main", "complete")})


class Terminal(unittest.TestCase):
    @contextlib.contextmanager
    def on_terminal(self, *command, prepare=lambda terminal: None):
        def take_terminal():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            fcntl.ioctl(0, termios.TIOCSCTTY)

        try:
            self.terminal, theirs = pty.openpty()
        except OSError:
            raise unittest.SkipTest("there are no pseudo-terminals") from None
        self.addCleanup(os.close, self.terminal)
        self.screen = b""
        prepare(theirs)
        self.data, run = recording(*command, stdin=theirs, stdout=theirs, stderr=theirs,
                                   preexec_fn=take_terminal, env={"TERM": "xterm"})
        with run as recorder:
            os.close(theirs)
            yield recorder

    def read_until(self, pattern):
        while not re.search(pattern, self.screen):
            self.screen += os.read(self.terminal, 4096)

    def read_the_rest(self):
        with contextlib.suppress(OSError):
            while more := os.read(self.terminal, 4096):
                self.screen += more

    def test_the_status_line_and_ctrl_c(self):
        script = f"trap 'echo caught' INT; {workload()} spin 30 sync; sleep 0.1; exit 4"
        with self.on_terminal("dash", "-c", script) as recorder:
            self.read_until(rb"(?s)\d\r\n.*\[[1-9]\d+ samples, \d+:\d\d\]")
            os.write(self.terminal, b"\x03")
            self.read_the_rest()
            self.assertEqual(recorder.wait(WAIT_SECONDS), 4)
        self.assertEqual(self.screen.count(b"caught"), 1)
        self.assertTrue(spins(harness.replay(self.data)))

    def test_ctrl_c_reaches_a_program_with_a_process_group_of_its_own(self):
        with self.on_terminal("timeout", 2 * WAIT_SECONDS, workload(), "forever") as recorder:
            self.read_until(rb"\d\r\n")
            os.write(self.terminal, b"\x03")
            self.assertEqual(recorder.wait(WAIT_SECONDS), 128 + signal.SIGINT)

    def test_no_status_line_while_the_program_reads_single_keys(self):
        with self.on_terminal("sleep", 0.8, prepare=tty.setcbreak):
            self.read_the_rest()
        self.assertIn(b"wrote", self.screen)
        self.assertNotIn(b"\033", self.screen)

    def test_the_recording_goes_on_after_ctrl_s(self):
        """The program spins only after the first status line was due."""
        with self.on_terminal(workload(), "sleep", 900, "forever",
                              prepare=lambda terminal: termios.tcflow(terminal, termios.TCOOFF)):
            harness.wait_for(lambda: spins(harness.replay(self.data, status=None)))
