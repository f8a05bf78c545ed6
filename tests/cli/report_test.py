# SPDX-License-Identifier: MIT
"""unwcore report, against the stacks that the tests wrote, against folded, and against perf."""
import collections
import fcntl
import json
import os
import pty
import random
import re
import struct
import termios
import unicodedata
import unittest

import harness
import scene
from harness import unwcore
from hostile_test import COMM, EVENT, NAMES, assert_text
from scene import Sample, Scene


def report(made, *arguments, **options):
    return json.loads(made.run("--json", *arguments, command="report", **options).stdout)


def weights(rows, path=()):
    """{names from the top row down: (self, total)}"""
    found = {}
    for row in rows:
        assert (*path, row["name"]) not in found
        found[(*path, row["name"])] = row["self"], row["total"]
        found.update(weights(row.get("rows", []), (*path, row["name"])))
    return found


def add_up(stacks, keys_of):
    """`keys_of` gives each row that a stack is in, and whether it is at that row's leaf."""
    rows = collections.defaultdict(lambda: [0, 0])
    for stack, weight in stacks:
        keys = list(keys_of(list(stack)))
        for key in {key for key, _ in keys}:
            rows[key][0] += weight * ((key, True) in keys)
            rows[key][1] += weight
    return {key: tuple(row) for key, row in rows.items()}


def functions(stack):
    return (((name,), i == len(stack) - 1) for i, name in enumerate(stack))


def callers_of(wanted, depth):
    return lambda stack: ((tuple(reversed(stack[i - level:i])), i == len(stack) - 1)
                          for i, name in enumerate(stack) if name == wanted
                          for level in range(1, min(depth, i) + 1))


def callees_of(wanted, depth):
    return lambda stack: ((tuple(stack[i + 1:last + 1]), last == len(stack) - 1)
                          for i, name in enumerate(stack) if name == wanted
                          for last in range(i + 1, min(i + depth + 1, len(stack))))


def width(line):
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)


class Rows(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scene = scene.random_scene(random.Random(17), 600)
        cls.stacks = [(sample.stack, sample.period) for sample in cls.scene.samples]

    def test_recursion_counts_once(self):
        made = Scene([Sample(["main", "f", "g", "f"], 5), Sample(["main", "f", "g"], 2),
                      Sample(["main"], 1)])
        self.assertEqual([(row["name"], row["self"], row["total"], row["total_samples"])
                          for row in report(made)["rows"]],
                         [("f", 5, 7, 2), ("g", 2, 7, 2), ("main", 1, 8, 3)])

    def test_a_name_in_two_modules(self):
        def rows(stacks):
            made = Scene([Sample(stack) for stack in stacks], more=lambda recording: [
                recording.mmap(3, scene.CODE + i * scene.FUNCTION_BYTES, scene.FUNCTION_BYTES,
                               f"/{folder}/lib.so", 10) for i, folder in enumerate("ab")])
            return [(row["name"], row["module"], row["self"], row["total"])
                    for row in report(made)["rows"]]
        self.assertEqual(rows([["a"], ["b"], ["b"]]),
                         [("[lib.so]", "/b/lib.so", 200, 200), ("[lib.so]", "/a/lib.so", 100, 100)])
        self.assertEqual(rows([["a"], ["b"], ["b", "[lib.so]"], ["b"]]),
                         [("[lib.so]", "/b/lib.so", 400, 400)])

    def test_random_stacks(self):
        rows = report(self.scene)["rows"]
        for row in rows:
            self.assertRegex(row["module"], r"/tmp/perf-\d+\.map")
        for column in "self", "total":
            ordered = [row[column] for row in report(self.scene, "--sort", column)["rows"]]
            self.assertEqual(ordered, sorted(ordered, reverse=True))
        self.assertEqual(weights(report(self.scene, "--pid", 10, "--weight", "samples")["rows"]),
                         add_up([(sample.stack, 1) for sample in self.scene.samples
                                 if sample.pid == 10], functions))
        self.assertEqual(report(self.scene, "--top", 3)["rows"], rows[:3])
        self.assertEqual(report(self.scene, "-j", 4)["rows"], rows)

    def test_callers_and_callees(self):
        stacks = [(sample.stack, sample.period) for sample in self.scene.samples
                  if sample.pid == 10]
        for option, keys_of in ("--callers", callers_of), ("--callees", callees_of):
            for name, depth in ("f3", 1), ("f7", 3), ("main", 2):
                found = report(self.scene, "--pid", 10, option, name, "--depth", depth)
                self.assertEqual(weights(found["rows"]), add_up(stacks, keys_of(name, depth)))
                self.assertEqual((found["events"][0]["self"], found["events"][0]["total"]),
                                 add_up(stacks, functions)[name,])

    def test_threads_and_modules(self):
        threads, modules = collections.Counter(), collections.Counter()
        for sample in self.scene.samples:
            threads[f"{self.scene.comms[sample.tid]}-{sample.pid}/{sample.tid}",] += sample.period
            modules[f"perf-{sample.pid}.map",] += sample.period
        for by, expected in ("thread", threads), ("module", modules):
            self.assertEqual(weights(report(self.scene, "--by", by)["rows"]),
                             {key: (weight, weight) for key, weight in expected.items()})
        folded = scene.read_folded(self.scene.output("folded", "--per-thread"))
        self.assertEqual({stack[:1] for stack in folded}, set(threads))

    def test_events_stay_apart(self):
        made = Scene([Sample(["main", "a"], 7), Sample(["main", "b"], 3, event="page-faults")])
        found = report(made)
        self.assertEqual([(row["event"], row["name"], row["total"]) for row in found["rows"]],
                         [("cpu-clock", "a", 7), ("cpu-clock", "main", 7),
                          ("page-faults", "b", 3), ("page-faults", "main", 3)])
        self.assertEqual([(event["name"], event["weight"]) for event in found["events"]],
                         [("cpu-clock", 7), ("page-faults", 3)])
        self.assertRegex(made.run(command="report").stdout,
                         r"(?s)^cpu-clock: 1 .*\npage-faults: 1 ")

    def test_no_samples(self):
        self.assertEqual(report(self.scene, "--pid", 1, "--callers", "main"),
                         {"rows": [], "events": []})

    def test_it_agrees_with_folded(self):
        for options in [], ["--mark-guesses"], ["--lines"], ["--no-symbols"], ["--strict"]:
            folded = scene.read_folded(unwcore("replay", "--format", "folded", *options,
                                               scene.DEMO, text=False).stdout)
            rows = json.loads(unwcore("report", "--json", *options, scene.DEMO).stdout)["rows"]
            self.assertEqual(weights(rows), add_up(((stack[1:], weight) for stack, weight
                                                    in folded.items()), functions))

    def test_bad_usage(self):
        for words in (["--by", "colour"], ["--callers", "a", "--callees", "b"], ["--depth", "2"],
                      ["--source", "a", "--by", "file"], ["--by", "line", "--no-symbols"],
                      ["--sort", "name"], ["--callers", ""]):
            self.assertEqual(self.scene.run(*words, command="report", status=2).stdout, "")


class Names(unittest.TestCase):
    def test_a_name_may_be_short(self):
        made = Scene([Sample(["main", name], 1 << i) for i, name in enumerate(
            ["ns::Box::area(int) const", "ns::Box::area(double)", "sort<a::b>", "sort<a>::step",
             "py::work:/app/a.py", "area_of", "work"])])
        for name, weight in (("ns::Box::area(double)", 2), ("ns::Box::area", 3), ("area", 3),
                             ("sort", 4), ("step", 8), ("py::work", 16), ("work", 64)):
            self.assertEqual(weights(report(made, "--callers", name)["rows"]),
                             {("main",): (weight, weight)}, name)
        self.assertIn("there are 'area_of', ",
                      made.run("--callers", "AREA", command="report", status=1).stderr)

    def test_a_name_means_what_it_does_in_a_filter(self):
        names = ["std::__1::vector<int, std::__1::allocator<int> >::push_back[abi:v16]",
                 "std::vector<long, std::allocator<long> >::push_back", "Ptr::operator<",
                 "operator<< <char>", "main::{lambda(int)#1}::operator()<int>",
                 "JS:*parse /app/main.js:3:13", "int app.Parser.parse(char[], int)", "step 12"]
        made = Scene([Sample(["root", name], 1 << i) for i, name in enumerate(names)])
        for name, weight in (("std::vector<int>::push_back", 1), ("std::*", 3), ("operator<", 4),
                             ("operator<<", 8), ("operator()", 16), ("parse", 96), ("*ars*", 96),
                             ("re:^(JS|Ptr)", 36), ("step 12", 128), ("module:perf-10.map", 255)):
            self.assertEqual(report(made, "--focus", name)["events"][0]["weight"], weight, name)
            self.assertEqual(report(made, "--callers", name)["events"][0]["total"], weight, name)
        self.assertIn("perf-10.map'",
                      made.run("--callers", "module:libc", command="report", status=1).stderr)
        self.assertIn("stands for", made.run("--callers", "parse", command="report").stderr)
        self.assertEqual(made.run("-q", "--callers", "parse", command="report").stderr, "")

    def test_a_name_needs_no_mark_or_line(self):
        totals = [json.loads(unwcore("report", "--json", "--callers", "write_number", *options,
                                     scene.DEMO).stdout)["events"][0]["total"]
                  for options in ([], ["--lines", "--mark-guesses"])]
        self.assertEqual(totals[0], totals[1])

    def test_hostile_names_stay_text(self):
        made = Scene([Sample(["main", name], event=EVENT) for name in NAMES], {10: COMM})
        self.assertEqual({row["name"] for row in report(made)["rows"]},
                         {"main", *(shown.replace(";", ":") for shown in NAMES.values())})
        for name in NAMES:
            self.assertEqual(weights(report(made, "--callers", name)["rows"]),
                             {("main",): (100, 100)})
        for words in [], ["--by", "thread"], ["--source", "\x1b[2Jclear\x07\x7f"], ["--json"]:
            done = made.run(*words, command="report", text=False)
            assert_text(self, done.stdout + done.stderr)


class Table(unittest.TestCase):
    LONG = "std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::push_back"

    @classmethod
    def setUpClass(cls):
        names = [cls.LONG, "漢字" * 40, "a::" * 40 + "telling", *(f"f{i}" for i in range(50))]
        cls.scene = Scene([Sample(["main", name], 1000 - i) for i, name in enumerate(names)])

    def test_it_fits_any_width(self):
        for columns in 30, 45, 60, 80, 200:
            for words in [], ["--callees", "main", "--depth", 2], ["--by", "module"]:
                text = self.scene.run(*words, command="report",
                                      env={"COLUMNS": str(columns)}).stdout
                self.assertLessEqual(max(map(width, text.splitlines())), columns)
        text = self.scene.run(command="report", env={"COLUMNS": "80"}).stdout
        self.assertIn(" std::vector<…>::push_back ", text)
        self.assertRegex(text, " …[a:]+::telling ")

    def test_a_script_keeps_its_function(self):
        made = Scene([Sample(["py::Decoder.decode:" + "/folder" * 12 + "/decoder.py"])])
        self.assertIn(" py::Decoder.decode:…/decoder.py ",
                      made.run(command="report", env={"COLUMNS": "80"}).stdout)
        self.assertNotIn("-g", made.run("--source", "decode", command="report").stdout)

    def test_a_pipe_gets_all_and_a_terminal_a_screenful(self):
        text = self.scene.run(command="report", env={"COLUMNS": ""}).stdout
        self.assertIn(self.LONG, text)
        self.assertRegex(text, r"\n +1\.94% +1\.94% +1\.00 us +std::vector")
        self.assertEqual(len(text.splitlines()), 3 + 54)
        reader, writer = pty.openpty()
        fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 30, 70, 0, 0))
        self.scene.run(command="report", stdout=writer, env={"COLUMNS": ""})
        text = b""
        while not text.endswith(b"shows all\r\n"):
            text += os.read(reader, 65536)
        os.close(reader)
        os.close(writer)
        lines = text.decode().splitlines()
        self.assertLess(len(lines), 30)
        self.assertLessEqual(max(map(width, lines)), 70)
        self.assertEqual(lines[-1], f"{54 - (len(lines) - 4)} more; --top 0 shows all")


class Source(unittest.TestCase):
    def test_lines_and_files_agree_with_jsonl(self):
        samples = harness.replay(scene.DEMO, "--lines")
        for by, spelling in ("file", "{file}"), ("line", "{file}:{line}"):
            stacks = [([spelling.format(**frame) if "file" in frame else "[unknown]"
                        for frame in reversed(sample["frames"])], sample["period"])
                      for sample in samples]
            rows = json.loads(unwcore("report", "--json", "--by", by, scene.DEMO).stdout)["rows"]
            self.assertEqual(weights(rows), add_up(stacks, functions))

    def listing(self, text):
        folder = harness.scratch()
        if text is None:
            os.mkfifo(folder / "demo.c")
        else:
            (folder / "demo.c").write_bytes(text)
            os.utime(folder / "demo.c", (0, 0))
        return unwcore("report", "--source", "write_number", "--source-dir", folder, scene.DEMO,
                       text=False, cwd=harness.HOME).stdout

    def test_a_listing_has_the_text_of_the_hot_lines(self):
        lines = [b"line\t%d" % number for number in range(1, 300)]
        listing = self.listing(b"\n".join(lines))
        leaves = collections.Counter(
            frame["line"] for sample in harness.replay(scene.DEMO, "--lines")
            for frame in sample["frames"][:1] if frame["symbol"] == "write_number")
        total = harness.stats(scene.DEMO)["samples"]
        self.assertTrue(leaves)
        for line, count in leaves.items():
            self.assertRegex(listing.decode(),
                             rf"\n *{100 * count / total:.2f}% +[\d.]+% +{line}  line    {line}\n")
        self.assertRegex(listing.decode(), rf"\n {{16,}}{min(leaves) - 2}  line")
        self.assertEqual(self.listing(b"\xef\xbb\xbf" + b"\r\n".join(lines)), listing)

    def test_odd_sources(self):
        assert_text(self, self.listing(b"\x1b[2J\xff\n" * 300))
        self.assertIn(b"--source-dir", self.listing(None))
        self.assertRegex(self.listing(b"short\n"), rb"% +\d+\n")


class Perf(unittest.TestCase):
    def test_totals_are_perfs_children(self):
        folder = harness.scratch()
        program = harness.compile_program(folder / "workload", "-O1", "-g",
                                          harness.SOURCE / "tests/cli/workload.c")
        recording = harness.record(folder / "perf.data", program)
        text = harness.run("perf", "report", "-i", recording, "--children", "--stdio", "-g", "none",
                           "--no-inline", "--sort", "sym").stdout
        perfs = {name: (float(own), float(total)) for total, own, name
                 in re.findall(r"^ +([\d.]+)% +([\d.]+)% +\[\.\] (\S+)", text, re.M)}
        found = json.loads(unwcore("report", "--json", "--no-inline", recording).stdout)
        ours = weights(row for row in found["rows"] if row["module"] == str(program))
        for name in "leaf", "middle", "main":
            for theirs, weight in zip(perfs[name], ours[name,]):
                self.assertAlmostEqual(100 * weight / found["events"][0]["weight"], theirs,
                                       delta=0.5, msg=name)
