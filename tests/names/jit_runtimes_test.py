# SPDX-License-Identifier: MIT
"""The recipes of docs/runtimes.md, with real runtimes under the real perf."""
import json
import os
import pathlib
import re
import shlex
import shutil
import unittest

import harness

PERF = "perf record --no-bpf-event -N -k mono -e cpu-clock:u -F 500 --user-callchains"
# Each function is collected before the next is compiled, so addresses are reused.
CHURN = """
for (let k = 0; k < 30; k++) {
    const f = new Function(`return function gen${k}(n) {
        let s = 0; for (let i = 0; i < n; i++) s = s * 31 + i | 0; return s; }`)();
    for (let j = 0; j < 20; j++) f(100000);
    if (k % 3 == 0) gc();
}"""
JAVA = """
public class Work {
    static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    public static void main(String[] arguments) { fib(37); }
}"""
PYTHON = """
def leaf():
    for i in range(3000000): pass
def middle(): leaf()
middle()"""


def remove_files(samples):
    for pid in {sample["pid"] for sample in samples}:
        for name in f"perf-{pid}.map", f"jit-{pid}.dump":
            pathlib.Path("/tmp", name).unlink(missing_ok=True)


def record_and_replay(*command, **options):
    data = harness.record(harness.scratch() / "perf.data", *command, call_graph="dwarf,16384",
                          flags=("-N", "-B", "-k", "mono", "-F", "500"), **options)
    samples = harness.replay(data, "--no-inline")
    remove_files(samples)
    return samples


class Runtimes(unittest.TestCase):
    def test_node_on_a_live_pipe_is_as_afterwards(self):
        harness.need("node", "perf")
        folder = harness.scratch()
        node = shlex.join(["node", "--expose-gc", "--perf-prof", "--perf-prof-unwinding-info",
                           "-e", CHURN])
        done = harness.run("sh", "-c", f'{PERF} --call-graph dwarf -m 32 -o - -- {node} | tee saved'
                           ' | "$0" replay --format=jsonl --no-inline -', harness.UNWCORE,
                           cwd=folder, status=None)
        if not done.stdout:
            harness.perf_failed(done.stderr)
        live = [json.loads(line) for line in done.stdout.splitlines()]
        later = harness.run(harness.UNWCORE, "replay", "--format=jsonl", "--no-inline", "saved",
                            cwd=folder)
        self.assertNotIn("-k mono", later.stderr)
        self.assertTrue(list(map(harness.symbols, live)) == [
            harness.symbols(json.loads(line)) for line in later.stdout.splitlines()])
        # The functions ran one after the other.
        found = [re.match(r"\w+:.?gen(\d+)", "".join(filter(None, harness.symbols(sample)[:1])))
                 for sample in live]
        numbers = [int(match[1]) for match in found if match]
        self.assertGreater(len(set(numbers)), 3)
        self.assertEqual(numbers, sorted(numbers))

    def test_java_names_its_code_at_exit(self):
        folder = harness.compile_java(JAVA)
        samples = record_and_replay(
            "java", "-XX:-UsePerfData", "-XX:+PreserveFramePointer",
            "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "Work", cwd=folder)
        hot = [sample for sample in samples
               if harness.symbols(sample)[:2] == ["long Work.fib(int)"] * 2]
        self.assertGreater(len(hot), 5)
        self.assertGreater(sum(sample["end"] == "complete" for sample in hot), len(hot) * 0.8)

    def check_python(self, option, *releases):
        """UNWCORE_TEST_PYTHON may give the path of a Python to use."""
        found = [os.environ.get("UNWCORE_TEST_PYTHON"),
                 *(shutil.which(f"python3.{minor}") for minor in releases)]
        # A version manager's stand-in may be there without the program.
        python = next((path for path in found
                       if path and not harness.run(path, "-V", status=None).returncode), None)
        if not python:
            self.skipTest(f"no Python with -X {option} is installed")
        samples = record_and_replay(python, "-S", "-X", option, "-c", PYTHON)
        chains = [(sample["end"], [name.split(":")[2] for name in harness.symbols(sample)
                                   if name and name.startswith("py::")]) for sample in samples]
        hot = [chain for chain in chains if "leaf" in chain[1]]
        self.assertGreater(len(hot), 3)
        self.assertEqual(hot, [("complete", ["leaf", "middle", "<module>"])] * len(hot))

    def test_cpython_with_a_perf_map(self):
        self.check_python("perf", 12, 13, 14, 15)

    def test_cpython_with_a_jitdump(self):
        self.check_python("perf_jit", 13, 14, 15)
