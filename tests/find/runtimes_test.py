# SPDX-License-Identifier: MIT
"""Real node and Go under the real perf. The true chains are plain from hot.js and spin.go."""
import pathlib
import re
import shutil
import unittest

import harness

HERE = pathlib.Path(__file__).parent


class Node(unittest.TestCase):
    def record(self, *options, flags=()):
        harness.need("node")
        self.folder = harness.scratch()
        return harness.record(self.folder / "perf.data", "node", "--no-turbo-inlining", *options,
                              HERE / "hot.js", flags=("-N", "-B", *flags),
                              call_graph="dwarf,32768", cwd=self.folder)

    def assert_named_and_rooted(self, samples):
        """Returns the samples whose three innermost functions were all compiled."""
        hot, strays = [], 0
        for sample in samples:
            names = [re.sub(r"\w+:[*^+]?(\w*) .*hot\.js.*", r"\1", name or "")
                     for name in harness.symbols(sample)]
            if names[:1] == ["inner"] and len(names) > 1:
                # With Debian's node, the interpreter's frames have no name.
                strays += not re.search("^middle$|Interpreter|^$", names[1])
                if sample["end"] == "complete":
                    self.assertIn("node::Start", " ".join(names))
            if names[:3] == ["inner", "middle", "outer"]:
                hot.append(sample)
        # Without the code or its unwind data, a sample on a return skips the caller.
        self.assertLess(strays, 2 + len(hot) * 0.02)
        self.assertGreater(len(hot), 20)
        self.assertGreater(sum(sample["end"] == "complete" for sample in hot), len(hot) * 0.95)
        return hot

    def test_a_perf_map_that_came_along_with_the_recording(self):
        data = self.record("--perf-basic-prof")
        samples = harness.replay(data, "--no-inline")
        written = pathlib.Path(f"/tmp/perf-{samples[-1]['pid']}.map")
        shutil.move(written, self.folder / written.name)
        self.assert_named_and_rooted(samples)
        self.assertTrue(harness.replay(data, "--no-inline") == samples)

    def test_a_jitdump_and_the_files_injected_from_it(self):
        data = self.record("--perf-prof", "--perf-prof-unwinding-info", flags=("-k", "mono"))
        hot = self.assert_named_and_rooted(harness.replay(data, "--no-inline"))
        self.assertIn("cfi", [sample["frames"][1]["method"] for sample in hot])
        injected = self.folder / "injected.data"
        if harness.run("perf", "inject", "--jit", "-i", data, "-o", injected,
                       status=None).returncode:
            self.skipTest("perf cannot inject here")
        hot = self.assert_named_and_rooted(harness.replay(injected, "--no-inline"))
        self.assertIn("jitted-", hot[0]["frames"][0]["module"])

    def test_a_jitdump_on_another_clock(self):
        self.assert_named_and_rooted(harness.replay(self.record("--perf-prof"), "--no-inline"))


class Go(unittest.TestCase):
    def test_chains_reach_the_start_of_the_goroutine(self):
        harness.need("go")
        program = harness.scratch() / "spin"
        harness.run("go", "build", "-o", program, HERE / "spin.go",
                    env={"GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "0"})
        data = harness.record(program.with_name("perf.data"), program, flags=("-N", "-B"))
        hot = [sample for sample in harness.replay(data)
               if harness.symbols(sample)[:1] == ["main.leaf"]]
        self.assertGreater(len(hot), 10)
        for sample in hot:
            self.assertEqual(harness.symbols(sample)[1:4],
                             ["main.mid", "main.main", "runtime.main"])
            self.assertEqual(sample["end"], "complete")
