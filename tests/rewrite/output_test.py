# SPDX-License-Identifier: MIT
"""The command's output files: who may read them, closed descriptors, and signals."""
import os
import resource
import signal
import stat
import subprocess
import unittest

import builder as b
import harness
from builder import Recording

REC = Recording()
SAMPLES = [REC.sample(time) for time in range(1, 9)]


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


class Permissions(unittest.TestCase):
    def setUp(self):
        self.source, self.output = b.save(REC.file(SAMPLES)), b.new_path()

    def rewrite(self, source, umask=0o022, **options):
        harness.unwcore("replay", "-q", "-o", self.output, source, umask=umask, **options)
        return mode_of(self.output)

    def test_a_new_file_has_what_both_the_recording_and_the_umask_allow(self):
        for mode, umask, expected in ((0o600, 0o022, 0o600), (0o400, 0o022, 0o600),
                                      (0o640, 0o022, 0o640), (0o666, 0o022, 0o644),
                                      (0o644, 0o077, 0o600)):
            self.source.chmod(mode)
            self.assertEqual(self.rewrite(self.source, umask), expected)
            self.output.unlink()

    def test_a_replaced_file_loses_its_other_readers(self):
        self.source.chmod(0o600)
        self.output.touch()
        self.output.chmod(0o664)
        self.assertEqual(self.rewrite(self.source), 0o600)

    def test_so_does_redirected_output(self):
        self.source.chmod(0o600)
        with self.output.open("wb") as output:
            self.output.chmod(0o644)
            harness.unwcore("replay", "-q", "--format", "perf", self.source, stdout=output)
        self.assertEqual(mode_of(self.output), 0o600)

    def test_a_pipe_is_private(self):
        self.assertEqual(self.rewrite("-", input=REC.pipe(SAMPLES), text=False), 0o600)

    def test_a_folder_is_as_private_as_it_or_its_header_is(self):
        folder = REC.directory([], [SAMPLES])
        for outer, inner in (0o700, 0o644), (0o755, 0o600):
            folder.chmod(outer)
            (folder / "data").chmod(inner)
            self.assertEqual(self.rewrite(folder), 0o600)
            self.output.unlink()

    def test_another_group_does_not_inherit_the_right_to_read(self):
        groups = {1} if os.geteuid() == 0 else set(os.getgroups()) - {self.source.stat().st_gid}
        if not groups:
            self.skipTest("the user is in only one group")
        os.chown(self.source, -1, groups.pop())
        self.source.chmod(0o640)
        self.assertEqual(self.rewrite(self.source), 0o600)


def closing(*descriptors):
    return lambda: [os.close(fd) for fd in descriptors]


class ClosedDescriptors(unittest.TestCase):
    def test_the_output_and_the_status_stay_the_same(self):
        cut = b.save(REC.pipe(SAMPLES)[:-3])
        for form in "jsonl", "perf":
            expected, path = b.new_path(), b.new_path()
            command = "replay", "-v", "--format", form, cut, "-o"
            harness.unwcore(*command, expected, status=3)
            for closed in [0], [1], [2], [1, 2], [0, 1, 2]:
                with self.subTest(form, closed=closed):
                    harness.unwcore(*command, path, status=3, preexec_fn=closing(*closed))
                    self.assertEqual(path.read_bytes(), expected.read_bytes())

    def test_results_for_a_closed_output_are_a_failure_that_spares_the_recording(self):
        source = b.save(REC.file(SAMPLES))
        for output in [], ["-o", "/dev/stdout"]:
            done = harness.unwcore("replay", *output, source, status=1, preexec_fn=closing(1))
            self.assertIn("cannot write", done.stderr)
            self.assertEqual(source.read_bytes(), REC.file(SAMPLES))

    def test_the_output_is_not_taken_for_a_closed_input(self):
        folder = harness.scratch()
        done = harness.unwcore("replay", "-o", folder / "out", "-", status=1, preexec_fn=closing(0))
        self.assertIn("Bad file descriptor", done.stderr)
        self.assertEqual(list(folder.iterdir()), [])


class Signals(unittest.TestCase):
    def test_no_signal_that_can_be_caught_leaves_a_file(self):
        names = "QUIT HUP ABRT ALRM USR1 USR2 XCPU VTALRM PROF IO PWR SYS TRAP RTMIN RTMAX".split()
        # A sanitizer reports these itself.
        for name in names + ["SEGV", "FPE", "ILL"] * (not b.SANITIZED):
            number, folder = getattr(signal, f"SIG{name}"), harness.scratch()

            def prepare():
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.signal(number, signal.SIG_DFL)

            with self.subTest(name), subprocess.Popen(
                    [harness.UNWCORE, "replay", "-o", folder / "out", "-"], stdin=subprocess.PIPE,
                    preexec_fn=prepare) as process:
                harness.wait_for(lambda: any(folder.iterdir()))
                process.send_signal(number)
                self.assertEqual(process.wait(harness.WAIT_SECONDS), -number)
                self.assertEqual(list(folder.iterdir()), [])
