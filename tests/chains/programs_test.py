# SPDX-License-Identifier: MIT
"""Real programs that switch stacks, keep no frame pointer, use retpolines or call bad pointers."""
import pathlib
import re
import unittest

import harness
import truth

HERE = pathlib.Path(__file__).parent


def names(sample):
    """From the root, joined by semicolons."""
    return ";".join(name or "?" for name in reversed(harness.symbols(sample)))


def record(*command, **options):
    return harness.record(harness.scratch() / "perf.data", *command, flags=("-N",), **options)


class Retpolines(unittest.TestCase):
    @harness.only_with("zydis")
    def test_every_instruction_has_its_callers(self):
        for compiler, *flags in [("gcc", "-mindirect-branch=thunk"), ("clang", "-mretpoline"),
                                 ("gcc", "-mindirect-branch=thunk", "-mfunction-return=thunk")]:
            with self.subTest(compiler, flags=flags):
                program = truth.build(HERE / "retpoline.c", "-O2", *flags, compiler=compiler)
                run = truth.step(program, steps=400, period=1)
                samples = harness.replay(run.recording(), "--strict")
                self.assertGreater(sum("__" in harness.symbols(s)[0] for s in samples), 40)
                for sample in samples:
                    self.assertEqual(sample["end"], "complete", names(sample))
                    # A thunk calls itself, so it may show twice.
                    self.assertRegex(names(sample), r"^_start;.*;main(;calls|;jumps|;getppid)?"
                                                    r"(;leaf)?(;__(x86|llvm)_[^;]*)*$")


class BadCalls(unittest.TestCase):
    def test_a_handler_has_the_callers_of_the_bad_pointer(self):
        program = harness.compile_program(harness.scratch() / "bad_call", "-O1",
                                          HERE / "bad_call.c")
        for pointer in "0", "0x123450000":
            hot = [sample for sample in harness.replay(record(program, pointer,
                                                              call_graph="dwarf,32768"))
                   if harness.symbols(sample)[:1] == ["handler"]]
            self.assertGreater(len(hot), 10)
            for sample in hot:
                self.assertRegex(names(sample), r"^_start;.*;main;caller;\?;[^;]*;handler$")
                self.assertEqual(int(sample["frames"][2]["ip"], 16), int(pointer, 0))

    def test_on_a_stack_of_its_own_the_chain_ends_for_that_reason(self):
        program = harness.compile_program(harness.scratch() / "bad_call", "-O1",
                                          HERE / "bad_call.c")
        self.assertEqual({sample["end"] for sample in harness.replay(record(program, "altstack", 0))
                          if harness.symbols(sample)[:1] == ["handler"]}, {"other-stack"})


class Go(unittest.TestCase):
    @harness.only_with("zydis")
    def test_chains_end_where_the_runtime_has_switched_stacks(self):
        harness.need("go", "gcc")
        program = harness.scratch() / "switch"
        harness.run("go", "build", "-o", program, HERE / "switch.go",
                    env={"GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "1"})
        samples = harness.replay(record(program), "--no-stitch")
        for inside, switch in [("c_spin", "asmcgocall"),
                               (r"runtime\.callers\.func1", "systemstack"),
                               (r"runtime\.copystack", "morestack")]:
            chosen = [sample for sample in samples if re.search(f";{inside}(;|$)", names(sample))]
            self.assertGreater(len(chosen), 10)
            for sample in chosen:
                self.assertRegex(names(sample), rf"^runtime\.{switch}")
                self.assertEqual(sample["end"], "other-stack")


class Java(unittest.TestCase):
    def chains_in_fib(self, *options):
        """With the first compiler, which leaves fp as the interpreted main has set it."""
        folder = harness.compile_java((HERE / "Work.java").read_text())
        samples = harness.replay(record(
            "java", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-XX:+UnlockDiagnosticVMOptions",
            "-XX:+DumpPerfMapAtExit", *options, "-cp", folder, "Work", call_graph="dwarf,16384"))
        pathlib.Path(f"/tmp/perf-{samples[-1]['pid']}.map").unlink()
        chosen = [sample for sample in samples if "Work.fib" in (harness.symbols(sample)[0] or "")]
        self.assertGreater(len(chosen), 10)
        for sample in chosen:
            self.assertNotRegex(names(sample), r"(StubRoutines|call_stub)[^;]*;[^;]*Work\.fib")
        return sum(sample["end"] == "complete" for sample in chosen) / len(chosen)

    @harness.only_with("zydis")
    def test_no_chain_skips_main(self):
        self.assertLess(self.chains_in_fib(), 0.1)

    def test_chains_are_whole_with_frame_pointers(self):
        self.assertGreater(self.chains_in_fib("-XX:+PreserveFramePointer"), 0.9)
