# SPDX-License-Identifier: MIT
"""Real recordings, read as perf reads them."""
import collections
import os
import pathlib
import signal
import subprocess
import time
import unittest
import unittest.mock

import builder as b
import harness
import real
from builder import column, read


class RealPerf(unittest.TestCase):
    def check(self, path, **how):
        samples, end = read(path, "-m", **how)
        self.assertEqual((end["error"], end["unknown_records"]), (0, 0), end)
        self.assertGreater(len(samples), 20)
        ours = [(s["time"], s["pid"], s["tid"], s["comm"], end["events"][s["event"]]["name"],
                 s["period"], s["ip"], s["module"] or "[unknown]") for s in samples]
        self.assertEqual(sorted(ours), sorted(real.heads(path)))
        if not end["late_records"]:
            self.assertEqual(column(samples, "time"), sorted(column(samples, "time")))
        return samples

    def test_forks_threads_exec_and_reloaded_libraries(self):
        samples = self.check(real.record())
        program, *plugins = map(str, real.command())
        in_program = [s for s in samples if s["module"] == program]
        self.assertEqual(len({s["thread"] for s in in_program}), 4)
        self.assertLessEqual(set(plugins), set(column(samples, "module")))
        for sample in in_program:
            self.assertEqual(len(sample["build_id"]), 40)
            self.assertGreater(sample["stack_size"], 0)

    def test_a_file_through_a_pipe(self):
        self.assertEqual(read(real.record(), piped=True)[0], read(real.record())[0])

    def test_pipe_mode(self):
        self.check(real.record(piped=True), piped=True)

    @unittest.skipUnless(b.has_zstd(), "built without zstd")
    def test_compressed(self):
        self.check(real.record("-z"))
        self.check(real.record("-z", "--threads"))

    def test_threads(self):
        self.check(real.record("--threads"))

    def test_build_ids_in_mappings(self):
        samples = self.check(real.record("--buildid-mmap"))
        program = str(real.command()[0])
        self.assertEqual({s["build_id"] for s in samples if s["module"] == program},
                         {s["build_id"] for s in read(real.record())[0] if s["module"] == program})

    def test_events_with_different_layouts(self):
        samples = self.check(real.record("-e", "page-faults/period=7,call-graph=fp/u", "-I",
                                         "--sample-cpu", "--data-page-size", "-W"))
        self.assertEqual(set(column(samples, "event")), {0, 1})

    def test_a_group_with_counts_has_samples_of_each_member(self):
        samples = self.check(real.record("--no-inherit", event="{cpu-clock,task-clock}:Su"))
        self.assertEqual(set(column(samples, "event")), {0, 1})

    def test_a_lone_event_with_counts(self):
        self.check(real.record("--no-inherit", event="cpu-clock:Su"))

    def test_kernel_samples(self):
        samples = read(real.record(event="page-faults:k"))[0]
        self.assertTrue(samples)
        for sample in samples:
            self.assertEqual((sample["flags"] & 1, sample["kernel_chain"][0]), (1, sample["ip"]))

    def test_attached_and_killed(self):
        harness.need("perf")
        path = b.new_path()
        with subprocess.Popen(["sh", "-c", "echo; while :; do :; done"],
                              stdout=subprocess.PIPE) as shell:
            shell.stdout.readline()
            program = os.readlink(f"/proc/{shell.pid}/exe")
            with subprocess.Popen(["perf", "record", "-NB", "--no-bpf-event", "-ecpu-clock:u",
                                   "--call-graph=dwarf", "--user-callchains", f"-p{shell.pid}",
                                   f"-o{path}"],
                                  stderr=subprocess.PIPE, text=True) as perf:
                while perf.poll() is None and not (path.exists() and path.stat().st_size > 1 << 19):
                    time.sleep(0.01)
                perf.send_signal(signal.SIGKILL)
                messages = perf.stderr.read()
            shell.kill()
        if perf.returncode != -signal.SIGKILL:
            harness.perf_failed(messages)
        samples, end = read(path)
        self.assertEqual(end["error"], b.E_DAMAGED)
        self.assertIn(program, column(samples, "module"))
        self.assertNotIn(None, column(samples, "module"))
        self.assertTrue(all(column(samples, "stack_size")))


class Skipping(unittest.TestCase):
    """Which failures of perf let a test skip. A script stands in for perf."""

    def outcome(self, message):
        perf = harness.scratch() / "perf"
        perf.write_text(f"#!/bin/sh\necho '{message}' >&2\nexit 255\n")
        perf.chmod(0o755)
        with unittest.mock.patch.dict(os.environ, PATH=f"{perf.parent}:{os.environ['PATH']}"):
            with self.assertRaises((AssertionError, unittest.SkipTest)) as raised:
                real.record.__wrapped__("--threads")
        return type(raised.exception)

    def test_a_denial_is_a_skip(self):
        for message in ("Access to performance monitoring and observability operations is limited.",
                        "The sys_perf_event_open() syscall returned with 38 "
                        "(Function not implemented) for event (cpu-clock:u)."):
            self.assertIs(self.outcome(message), unittest.SkipTest, message)

    def test_any_other_failure_is_a_failure(self):
        for message in "", "Error: unknown option", "Workload failed: Permission denied":
            self.assertIs(self.outcome(message), AssertionError, message)


class Corpus(unittest.TestCase):
    def test_sample_counts(self):
        folder = harness.shared("corpus", "formats")
        for line in (folder / "samples.tsv").read_text().splitlines()[1:]:
            name, count, _ = line.split("\t")
            if "compressed" in name and not b.has_zstd():
                continue
            with self.subTest(name):
                samples, end = read(folder / name, "-m")
                self.assertEqual((len(samples), end["error"]), (int(count), 0))
                self.assertEqual(column(samples, "time"), sorted(column(samples, "time")))
                self.assertEqual(read(folder / name, piped=True)[0], samples)

    def test_threads_and_modules_are_those_that_perf_finds(self):
        for name in "armv7.perf_3.14-3.8", "callgraph-3.8", "i686-3.4", "hybrid_topology":
            path = harness.shared("corpus", "formats", f"perf.data.{name}")
            ours = [(s["time"], s["tid"], s["comm"], pathlib.Path(s["module"] or "[unknown]").name)
                    for s in read(path)[0]]
            theirs = [(head[0], head[2], head[3], pathlib.Path(head[7]).name)
                      for head in real.heads(path)]
            self.assertEqual(collections.Counter(ours) - collections.Counter(theirs), {}, name)
