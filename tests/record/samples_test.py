# SPDX-License-Identifier: MIT
"""`unwcore record` gives the chains that the program's source shows, in every kind of output."""
import collections
import itertools
import json
import os
import pathlib
import re
import resource
import shutil
import signal
import unittest

import harness
from recorder import DEPTH, WAIT_SECONDS, record, spins, started, workload

NOBODY = 65534


def callers(samples):
    return collections.Counter(harness.symbols(sample)[1] for sample in spins(samples))


def folded(text):
    return {stack: int(weight) for stack, weight in
            (line.rsplit(" ", 1) for line in text.splitlines())}


class Command(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.data, cls.done = record("--", workload(), "deep", 40, "spin", 40, "thread", 40,
                                    "child", 40)
        cls.samples = harness.replay(cls.data)

    def test_threads_and_children_are_followed(self):
        counts = callers(self.samples)
        self.assertEqual(set(counts), {"main", "descend", "in_thread", "in_child"})
        self.assertGreater(min(counts.values()), 10)
        self.assertEqual(len({sample["tid"] for sample in spins(self.samples)}), 3)
        self.assertEqual(len({sample["pid"] for sample in spins(self.samples)}), 2)

    def test_a_stack_of_40_kib_is_whole_without_a_guess(self):
        deep = [sample for sample in spins(self.samples) if "descend" in harness.symbols(sample)]
        self.assertTrue(deep)
        for sample in deep:
            self.assertEqual(harness.symbols(sample)[:DEPTH + 2],
                             ["spin"] + ["descend"] * DEPTH + ["main"])
            self.assertEqual(sample["end"], "complete")
            self.assertEqual({frame["method"] for frame in sample["frames"]} - {"kernel"},
                             {"sample", "cfi"})

    def test_the_file_is_private_and_has_no_stack_contents(self):
        self.assertNotIn(b"SECRET-ON-THE-STACK", self.data.read_bytes())
        self.assertEqual(self.data.stat().st_mode & 0o077, 0)

    def test_perf_reads_the_same_samples(self):
        harness.need("perf")
        done = harness.run("perf", "script", "-i", self.data, "-F", "tid,ip,sym", "--no-inline")
        chains = [[line.split()[1] for line in block.strip().split("\n")[1:]]
                  for block in done.stdout.strip().split("\n\n")]
        self.assertEqual(done.stderr, "")
        self.assertEqual(len(chains), len(self.samples))
        self.assertIn(["spin", "in_child", "main"], [chain[:3] for chain in chains])

    def test_it_says_what_it_wrote(self):
        self.assertIn(f"{len(self.samples)} samples", self.done.stderr)
        self.assertIn(f"wrote {self.data}", self.done.stderr)


class Outputs(unittest.TestCase):
    def test_the_ending_chooses_the_format(self):
        for name, start in [("a.svg", b"<?xml"), ("a.folded", b"workload;"), ("a.jsonl", b"{"),
                            ("a.pb.gz", b"\x1f\x8b"), ("a.txt", b"workload"),
                            ("samples.bin", b"PERFILE2"), ("plain", b"PERFILE2")]:
            with self.subTest(name):
                output, _ = record("-e", "cpu-clock:u", workload(), "spin", 15, name=name)
                self.assertEqual(output.read_bytes().lstrip()[:len(start)], start)

    def test_the_default_is_perf_data_in_the_working_folder(self):
        folder = harness.scratch()
        harness.unwcore("record", workload(), "spin", 30, cwd=folder)
        self.assertEqual([path.name for path in folder.iterdir()], ["perf.data"])
        self.assertIn("spin", harness.unwcore("report", cwd=folder).stdout)

    def test_text_can_go_to_standard_output(self):
        done = harness.unwcore("record", "-q", "--format", "folded", workload(), "spin", 30)
        self.assertIn(";main;spin ", done.stdout)
        self.assertEqual(done.stderr, "")

    def test_the_flame_graph_is_named_after_the_command(self):
        output, _ = record(workload(), "spin", 15, name="a.svg")
        self.assertIn("workload spin 15", output.read_text())

    def test_bad_usage(self):
        for arguments, message in [([], "needs a command"), (["-p", "x"], "-p takes a number"),
                                   (["-F", "0", "true"], "-F takes a number"),
                                   (["--keep-dumps", "-o", "a.svg", "true"], "needs a perf.data"),
                                   (["--format", "pprof", "true"], "use -o FILE"),
                                   (["--weight", "wall", "-o", "a.svg", "true"], "needs --wall")]:
            with self.subTest(arguments):
                workload()
                self.assertIn(message, harness.unwcore("record", *arguments, status=2,
                                                       cwd=harness.scratch()).stderr)


class Waiting(unittest.TestCase):
    def assert_has_the_sleep(self, text, messages):
        waits = {stack: time for stack, time in folded(text).items() if "[blocked]" in stack}
        if "waits have no stacks" not in messages:
            waits = {stack: time for stack, time in waits.items() if ";main;doze;" in stack}
        self.assertGreater(sum(waits.values()), 0.09e9)
        self.assertIn(";main;spin ", text)

    def test_an_output_that_adds_up_has_the_weight_wall(self):
        output, done = record("--wall", workload(), "sleep", 100, "spin", 30, name="a.folded")
        self.assert_has_the_sleep(output.read_text(), done.stderr)

    def test_a_perf_data_keeps_the_waits(self):
        data, done = record("--wall", workload(), "sleep", 100, "spin", 30)
        self.assert_has_the_sleep(
            harness.unwcore("replay", "--weight", "wall", "--format", "folded", data).stdout,
            done.stderr)

    def test_a_process_that_sleeps_through_the_whole_recording(self):
        with started(workload(), "sync") as target:
            pid = target.stdout.readline().strip()
            harness.wait_for(lambda: ") S " in pathlib.Path(f"/proc/{pid}/stat").read_text())
            output, _ = record("--wall", "-p", pid, "sleep", 0.1, name="a.folded")
            data, _ = record("--wall", "-p", pid, "sleep", 0.1)
        replayed = harness.unwcore("replay", "--weight", "wall", "--format", "folded", data)
        self.assertIn("that takes kernel.perf_event_paranoid=1, and a wait that begins",
                      replayed.stderr)
        for text in output.read_text(), replayed.stdout:
            self.assertEqual(list(folded(text)), ["workload;[blocked]"])
            self.assertGreater(folded(text)["workload;[blocked]"], 0.1e9)


@unittest.skipUnless(os.access("/sys/kernel/tracing/events/sched", os.R_OK), "no tracepoints")
class Tracepoints(unittest.TestCase):
    def test_each_one_is_sampled_with_its_fields(self):
        harness.need("perf")
        data, _ = record("-e", "sched:sched_process_fork", workload(), *["child", 1] * 3)
        self.assertEqual(["main" in harness.symbols(sample) for sample in harness.replay(data)],
                         [True] * 3)
        children = [re.findall(r"child_pid=\d+", harness.run(*reader, "-i", data).stdout)
                    for reader in (["perf", "script"], [harness.UNWCORE, "replay"])]
        self.assertEqual(len(set(children[0])), 3)
        self.assertEqual(children[1], children[0])

    def test_one_that_is_not_there(self):
        self.assertIn("no such tracepoint", record("-e", "sched:none", "true", status=1)[1].stderr)


class RunningProcess(unittest.TestCase):
    def attach(self, pid):
        data = harness.scratch() / "perf.data"
        return data, started(harness.UNWCORE, "record", "-o", data, "-p", pid)

    def test_old_and_new_threads_and_children_until_it_exits(self):
        with started(workload(), "idler", "sync", "spin", 30, "thread", 30, "child", 30) as target:
            data, recording = self.attach(target.stdout.readline().strip())
            with recording as recorder:
                harness.wait_for(data.exists)
                target.stdin.close()
                self.assertEqual(recorder.wait(WAIT_SECONDS), 0, recorder.stderr.read())
        samples = harness.replay(data)
        self.assertEqual(set(callers(samples)), {"main", "in_idler", "in_thread", "in_child"})
        self.assertEqual({(sample["comm"], sample["end"]) for sample in spins(samples)},
                         {("workload", "complete")})

    def test_a_child_that_is_already_there(self):
        with started("sh", "-c", f"{workload()} sync spin 30; true") as shell:
            child = int(shell.stdout.readline())
            data, recording = self.attach(shell.pid)
            with recording as recorder:
                harness.wait_for(data.exists)
                shell.stdin.close()
                self.assertEqual(recorder.wait(WAIT_SECONDS), 0)
        self.assertEqual({sample["pid"] for sample in spins(harness.replay(data))}, {child})

    def first_spin(self, lines):
        (sample,) = spins(map(json.loads, itertools.islice(lines, 50)))[:1]
        return sample["comm"], harness.symbols(sample)[1], sample["end"]

    def test_the_id_of_a_thread_whose_main_thread_has_exited(self):
        with started(workload(), "successor") as target:
            pid = target.stdout.readline().strip()
            (tid,) = set(os.listdir(f"/proc/{pid}/task")) - {pid}
            with started(harness.UNWCORE, "record", "--format", "jsonl", "-p", tid) as recorder:
                self.assertEqual(self.first_spin(recorder.stdout),
                                 ("workload", "in_successor", "complete"))

    def test_a_child_that_starts_while_the_recorder_gets_ready(self):
        """The recorder opens the events, and enables them only once its output has a reader."""
        fifo = harness.scratch() / "out.jsonl"
        os.mkfifo(fifo)
        with started("sh", "-c", f"read x; {workload()} forever; true") as shell, \
                started(harness.UNWCORE, "record", "-o", fifo, "-p", shell.pid) as recorder:
            # Its first threads start after it has attached.
            harness.wait_for(lambda: len(os.listdir(f"/proc/{recorder.pid}/task")) > 1)
            print(file=shell.stdin, flush=True)
            shell.stdout.readline()
            with fifo.open() as output:
                self.assertEqual(self.first_spin(output), ("workload", "main", "complete"))

    def test_an_interrupt_ends_the_recording_and_spares_the_process(self):
        with started(workload(), "sync", "spin", 30, "sync") as target:
            data, recording = self.attach(target.stdout.readline().strip())
            with recording as recorder:
                harness.wait_for(data.exists)
                print(file=target.stdin, flush=True)
                target.stdout.readline()
                recorder.send_signal(signal.SIGINT)
                self.assertEqual(recorder.wait(WAIT_SECONDS), 0)
            self.assertIsNone(target.poll())
        self.assertGreater(callers(harness.replay(data))["main"], 10)

    def test_a_command_sets_the_duration_and_is_not_recorded(self):
        with started(workload(), "forever") as target:
            pid = int(target.stdout.readline())
            data, _ = record("-p", pid, "--", workload(), "spin", 60, "sleep", 100)
        self.assertEqual({sample["pid"] for sample in harness.replay(data)}, {pid})

    def test_no_such_process(self):
        data, done = record("-p", 2**31 - 1, status=1)
        self.assertIn("No such process", done.stderr)
        self.assertFalse(data.exists())


class OrdinaryUser(unittest.TestCase):
    """Root runs these as nobody, with a copy of the command that nobody can reach."""

    def record(self, *arguments, locked_kib=None, **options):
        program, home = workload(), harness.scratch()
        command, environment = harness.UNWCORE, {"HOME": str(home)}
        if os.geteuid() == 0:
            hidden = harness.BUILD / ".libs"
            for library in hidden.glob("libunwcore.so.?"):
                shutil.copy(library, home)
            command = shutil.copy(hidden / "unwcore" if (hidden / "unwcore").exists() else command,
                                  home)
            environment["LD_LIBRARY_PATH"] = str(home)
            os.chown(home, NOBODY, NOBODY)
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        if locked_kib:
            options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK,
                                                               (locked_kib << 10,) * 2)
        done = harness.run(command, "record", "-o", "a.jsonl", *arguments, program, "spin", 40,
                           cwd=home, env=environment, status=None, **options)
        if "kernel.perf_event_paranoid is" in done.stderr:
            raise unittest.SkipTest("this machine does not permit perf to record that")
        return done, home / "a.jsonl"

    def assert_records(self, done, output):
        self.assertEqual(done.returncode, 0, done.stderr)
        samples = [json.loads(line) for line in output.read_text().splitlines()]
        self.assertGreater(callers(samples)["main"], 10)

    def test_their_own_program(self):
        self.assert_records(*self.record())

    def test_with_little_locked_memory(self):
        self.assert_records(*self.record(locked_kib=64))

    def test_the_process_of_another_user(self):
        if os.geteuid() != 0:
            raise unittest.SkipTest("only root can start the processes of two users")
        with started(workload(), "sync") as target:
            done, _ = self.record("-p", target.stdout.readline().strip())
        self.assertEqual(done.returncode, 1)
        self.assertIn("another user's", done.stderr)
