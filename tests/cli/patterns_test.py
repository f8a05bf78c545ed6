# SPDX-License-Identifier: MIT
"""--focus, --ignore, --hide and --fold-interpreter."""
import collections
import json
import random
import re
import sys
import unittest

import harness
import scene
from guesses_test import totals_by_format
from scene import Sample, Scene

sys.path.append(str(harness.SOURCE / "tests/names"))
import functions_test  # noqa: E402


def stacks(made, *options):
    """The folded stacks, without the thread's name."""
    return {";".join(stack[1:]) for stack in scene.read_folded(made.output("folded", *options))}


class Patterns(unittest.TestCase):
    def test_what_each_pattern_matches(self):
        push = "std::vector<int, std::allocator<int> >::push_back"
        push_llvm = "std::__1::vector<int, std::__1::allocator<int> >::push_back[abi:v16]"
        push_long = "std::vector<long, std::allocator<long> >::push_back"
        call, call_lambda = "Less::operator()", "main::{lambda(int)#1}::operator()<int>"
        python, java = "py::Parser.parse:/app/main.py", "int app.Parser.parse(char[], int)"
        find = "std::__cxx11::basic_string<char, Traits, Allocator>::find"
        script = "JS:*parse /app/main.js:3:13"
        cases = {
            "main": ["main"], "*main": ["main", "domain", "__libc_start_main"],
            "operator()": [call, call_lambda], "operator*": ["Ptr::operator*"],
            "operator<": ["Ptr::operator<"], "operator<<": ["operator<< <char>"],
            "operator new": ["operator new"], "std::vector<int>::push_back": [push, push_llvm],
            push: [push, push_llvm], "push_back": [push, push_llvm, push_long],
            "vector<long,std::allocator<long>>::push_back": [push_long],
            "std::*": [push, push_llvm, push_long, find], "allocator": [],
            "parse": [python, java, script],
            "Parser.parse": [python, java], python: [python], script: [script],
            "main.(*T).Run": ["main.(*T).Run"], "read": ["read@plt"], "a;b": ["a;b"],
            "re::match": ["re::match"], "re:^(do)?main$": ["main", "domain"],
            "step": ["(anonymous namespace)::step"], "Less": [],
            "std::string::find": [find],
        }
        names = {*sum(cases.values(), []), "main_loop", "main.(*MyT).Run", "Ptr::operator+",
                 "operator new_handler", "run<app::parse>"}
        made = Scene([Sample([name]) for name in sorted(names)])
        for pattern, expected in cases.items():
            self.assertEqual(stacks(made, "--focus", pattern),
                             {name.replace(";", ":") for name in expected}, pattern)

    def test_bad_patterns_and_those_that_match_nothing(self):
        made = Scene([Sample(["main", "leaf"])])
        for pattern in "", "re:", "module:", "re:(":
            self.assertIn("--hide", made.run("--hide", pattern, status=2).stderr)
        errors = made.run("--focus", "main", "--focus", "mai", "--ignore", "re:x").stderr
        self.assertEqual(re.findall(r"unwcore: (.*) matches no frame", errors),
                         ["--focus 'mai'", "--ignore 're:x'"])
        self.assertIn("samples without --focus\n", made.run("--focus", "other").stderr)
        self.assertIn("samples without --ignore\n", made.run("--ignore", "leaf").stderr)
        self.assertEqual(made.run("-q", "--focus", "other").stderr, "")

    def test_modules_overloads_and_clones(self):
        harness.need_x86_64()
        made = functions_test.FileScene(["_Z1gi", "_Z1gd", "work.cold"])
        self.assertEqual(stacks(made, "--focus", "work"), {"_start;work"})
        self.assertEqual(len(stacks(made, "--focus", "_Z1gi")), 1)
        for pattern, count in ("lib", 3), ("lib.so", 3), ("/lib.so", 3), ("l*o", 3), ("li", 0):
            self.assertEqual(len(stacks(made, "--focus", "module:" + pattern)), count, pattern)
        harness.need_build_with("libiberty")
        self.assertEqual(stacks(made, "--focus", "g"), {"_start;g(int)", "_start;g(double)"})
        self.assertEqual(stacks(made, "--focus", "g(int)"), {"_start;g(int)"})


class Filters(unittest.TestCase):
    def test_every_format_agrees_with_a_model(self):
        made, expected = scene.random_scene(random.Random(3), 600), collections.Counter()
        options = ["--focus", "f1", "--focus", "f2", "--ignore", "f3", "--hide", "f1",
                   "--hide", "re:[05]$"]
        kept = [sample for sample in made.samples
                if {"f1", "f2"} & set(sample.stack) and "f3" not in sample.stack]
        for sample in kept:
            expected[(made.comms[sample.tid], *(name for name in sample.stack if name not in
                                                ("f1", "f0", "f10", "f5")))] += sample.period
        self.assertGreater(len(expected), 20)
        for name, totals in totals_by_format(
                lambda name: made.output(name, "-j3", *options)).items():
            self.assertEqual(totals, expected, name)
        rewritten = harness.unwcore("replay", "--format", "folded", "--sysroot", made.root, "-",
                                    input=made.output("perf", *options), text=False).stdout
        self.assertEqual(scene.read_folded(rewritten), expected)
        self.assertEqual(made.output("jsonl", *options).count(b"\n"), len(kept))
        self.assertEqual(json.loads(made.run("--json", *options[:6], command="stats").stdout)
                         ["samples"], len(kept))
        rows = json.loads(made.run("--json", *options, command="report").stdout)["rows"]
        self.assertEqual(sum((collections.Counter({row["name"]: row["total"]}) for row in rows),
                             collections.Counter()), {
            name: sum(weight for stack, weight in expected.items() if name in stack)
            for stack in expected for name in stack[1:]})

    def test_a_chain_that_is_hidden_whole_keeps_its_weight(self):
        made = Scene([Sample(["a", "b"], 7), Sample(["a", "c"], 5)])
        for name, totals in totals_by_format(
                lambda name: made.output(name, "--hide", "a", "--hide", "b")).items():
            empty = ("app", "[no frames]") if name == "firefox" else ("app",)
            self.assertEqual(totals, {empty: 7, ("app", "c"): 5}, name)
        self.assertEqual(made.run("--hide", "*").stderr, made.run().stderr)

    def test_hiding_makes_no_two_calls_one(self):
        harness.need_x86_64()
        made = functions_test.FileScene(["f g f.part.0", "h f f.part.0", "f g g.part.0 f"])
        for name, totals in functions_test.totals_by_format(
                lambda name: made.output(name, "--hide", "g")).items():
            self.assertEqual(totals, {"f;f": 2, "h;f": 1}, name)

    def test_inlined_functions_guesses_and_gaps(self):
        """Unhidden: main, ancestor, [guess] owner, [guess] inlined, [gap], spin."""
        harness.need_x86_64()
        folder = harness.scratch()
        program = harness.compile_program(folder / "gap", "-O1", "-g", "-fno-omit-frame-pointer",
                                          harness.SOURCE / "tests/cli/gap.c")
        recording = harness.record(folder / "gap.data", program, call_graph="fp")
        for options, expected in [
                (["--focus", "inlined", "--hide", "inlined"], "ancestor;[guess] owner;[gap];spin"),
                (["--hide", "owner"], "ancestor;[guess] inlined;[gap];spin"),
                (["--hide", "owner", "--hide", "inlined"], "[guess] ancestor;[gap];spin")]:
            done = harness.unwcore("replay", "--format", "folded", "--mark-guesses", *options,
                                   recording, text=False)
            self.assertEqual({";".join(stack[stack.index("main") + 1:])
                              for stack in scene.read_folded(done.stdout) if stack[-1] == "spin"},
                             {expected})


class InterpreterScene(Scene):
    """Names that start with "py::" are JIT code, "ext_" are in a library, the rest in python3."""

    def _tasks(self):
        yield from super()._tasks()
        native = [name for name in self.addresses if not name.startswith("py::")]
        for number, path in enumerate(["python3", "ext.so"], 1):
            names = [name for name in native if name.startswith("ext_") == (path == "ext.so")]
            start = scene.CODE + (number << 28)
            functions_test.link(self.root / path, names)
            self.addresses.update((name, start + i * scene.FUNCTION_BYTES)
                                  for i, name in enumerate(names))
            yield self.recording.mmap(1, start, 1 << 24, "/" + path, 10, offset=0x1000)


class Interpreters(unittest.TestCase):
    def test_cpython(self):
        harness.need_x86_64()
        loop = "_PyEval_EvalFrameDefault"
        cases = {
            f"Py_RunMain py::a {loop} PyObject_Vectorcall list_sort py::b {loop}": "py::a;py::b",
            f"py::a {loop} cfunction_call ext_zip ext_crc": "py::a;ext_zip;ext_crc",
            f"py::c {loop} py_trampoline_evaluator": "py::c",
            f"py::a {loop} ext_map PyObject_CallOneArg py::b {loop} long_add":
                "py::a;ext_map;py::b;long_add",
            f"Py_RunMain {loop} long_add": f"Py_RunMain;{loop};long_add"}
        made = InterpreterScene([Sample(["_start", *stack.split()]) for stack in cases])
        self.assertEqual(stacks(made, "--fold-interpreter"),
                         {"_start;" + folded for folded in cases.values()})

    def test_generated_code_of_v8_and_the_jvm(self):
        cases = {
            "JS:a;Builtin:ArraySort;Builtin:InterpreterEntryTrampoline;JS:b;BytecodeHandler:Add":
                "JS:a;JS:b",
            "JS:a;Builtin:InterpreterEntryTrampoline": "JS:a;Builtin:InterpreterEntryTrampoline",
            "A.a();StubRoutines (1);Interpreter;A.b();itable stub": "A.a();A.b()",
            "call_stub;Interpreter;Interpreter": "call_stub;Interpreter;Interpreter"}
        made = Scene([Sample(stack.split(";")) for stack in cases])
        self.assertEqual(stacks(made, "--fold-interpreter"), set(cases.values()))
