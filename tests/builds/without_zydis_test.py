# SPDX-License-Identifier: MIT
"""x86 in a build without Zydis, against single-stepped truth.

In a build that has Zydis, `./dev portable` runs this on its musl build, which has not.
"""
import unittest

import harness
import layout
import truth

if harness.is_built_with("zydis"):
    harness.UNWCORE = harness.BUILD / "musl" / "unwcore"

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
ADVICE = "built without Zydis"


def step(*flags, compiler="gcc", cases=("none",)):
    program = truth.build("plain.c", *flags, compiler=compiler)
    return truth.step(program, 20, steps=6000, period=7, cases=cases)


def summary(run, case="none"):
    return harness.unwcore("replay", "--buildid-dir", run.prefix.parent / "buildid",
                           run.recording(case)).stderr


class WithoutZydis(unittest.TestCase):
    def test_the_version_says_so(self):
        self.assertIn("-zydis", harness.unwcore("--version").stdout.split())

    def test_tables_need_no_decoder(self):
        run = step("-O2", "-fcf-protection")
        result = run.score()
        truth.expect(result, right=100, inferred=0)
        self.assertTrue(any(verdict.found.frames[0].symbol.endswith("@plt")
                            for _, verdict in result.verdicts))
        self.assertNotIn(ADVICE, summary(run))

    def test_frame_pointers(self):
        truth.expect(step("-O2", "-fno-omit-frame-pointer", *NO_TABLES).score(), right=99, false=0)

    def test_frame_pointers_without_symbols(self):
        truth.expect(step("-O0", "-s", *NO_TABLES).score(), right=80, false=0)

    def test_the_record_of_an_ancestor_is_not_taken(self):
        source = harness.scratch() / "ancestor.c"
        source.write_text("""#include <unistd.h>
            static void work(void) { for (volatile int n[64] = { 0 }; n[0] < 100; n[0]++) {} }
            void (*volatile pointer)(void) = work;
            __attribute__((optimize("no-omit-frame-pointer")))
            int main(void) { getppid(); pointer(); _exit(0); }""")
        for flags in (), ("-s",):
            with self.subTest(flags):
                program = truth.build(source, "-O1", "-mno-red-zone", *NO_TABLES, *flags)
                run = truth.step(program, period=1, steps=400)
                truth.expect(run.score(), right=0, false=0)
                self.assertIn(f"{ADVICE}, and needs an unwind table", summary(run))

    def test_skew_ends_a_chain_or_marks_it(self):
        run = step("-O2", cases=["after"])
        result = run.score("after")
        truth.expect(result, right=70, false=0)
        self.assertEqual(result.count("inferred"), result.count("complete"))
        self.assertIn(f"{ADVICE}, and cannot repair skew", summary(run, "after"))

    def test_a_recorded_chain_shows_its_gap_after_a_function_without_a_record(self):
        source = harness.scratch() / "frameless.c"
        source.write_text("""#include <unistd.h>
            volatile int count;
            __attribute__((optimize("omit-frame-pointer"), noinline))
            static void leaf(void) { while (count < 100) count++; }
            static void owner(void) { leaf(); }
            void (*volatile pointer)(void) = owner;
            int main(void) { getppid(); pointer(); _exit(0); }""")
        run = truth.step(truth.build(source, "-O0", *NO_TABLES), period=1, steps=400)
        run.recording("fp").write_bytes(layout.with_frame_pointers(run.recording().read_bytes()))
        truth.expect(run.score("fp"), right=0, false=0)
