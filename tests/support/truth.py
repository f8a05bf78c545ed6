# SPDX-License-Identifier: MIT
"""Ground truth for tests: step a program, replay the recording, and judge the chains.

    run = truth.step(truth.build("plain.c", "-O2"), 2, cases=["after", "late40"], period=3)
    truth.expect(run.score("after"), right=99.5, silent=0.1, inferred=8)

A step costs about 25 microseconds.
"""
import functools
import pathlib
import sys
import unittest

import harness
import reuse

sys.path.insert(0, str(harness.SOURCE / "testdata"))
import score  # noqa: E402

STEP = harness.BUILD / "testdata" / "step"
PROGRAMS = harness.SOURCE / "testdata" / "programs"
UNSUPPORTED = 77


def compile_in(folder, source, flags, compiler):
    program = folder / source.stem
    done = harness.run(compiler, "-o", program, source, *flags, status=None)
    if done.returncode:
        # Tell a missing linker or static library from a fault in the source.
        empty = program.with_name("empty.c")
        empty.write_text("int main(void) { return 0; }\n")
        if harness.run(compiler, "-o", program, empty, *flags, status=None).returncode:
            raise unittest.SkipTest(f"{compiler} cannot build with {' '.join(map(str, flags))}")
        raise AssertionError(done.stderr)


@functools.cache
def build(source, *flags, compiler="gcc"):
    """Compile `source`: a path, or a name in testdata/programs. Skips if the toolchain cannot."""
    harness.need(compiler)
    source = PROGRAMS / source
    return reuse.folder([compiler, source, *flags],
                        lambda folder: compile_in(folder, source, flags, compiler)) / source.stem


class Run:
    """The recordings PREFIX.CASE.data of one stepped run, and their true chains."""

    def __init__(self, prefix, sysroot=""):
        self.prefix = pathlib.Path(prefix)
        self.truth = score.Truth(f"{prefix}.truth", str(sysroot))

    def recording(self, case="none"):
        return pathlib.Path(f"{self.prefix}.{case}.data")

    def score(self, case="none", *arguments):
        """Judge unwcore, given these further arguments. Returns a score.Score."""
        done = harness.unwcore("replay", "--format", "jsonl", "--no-inline", "--buildid-dir",
                               self.prefix.parent / "buildid", *arguments, self.recording(case))
        return score.score(self.truth, score.read_chains(done.stdout))

    def score_perf(self, case="none"):
        harness.need("perf")
        perf, *arguments = score.PERF_SCRIPT
        done = harness.run(perf, "--buildid-dir", self.prefix.parent / "buildid", *arguments,
                           "-i", self.recording(case))
        return score.score(self.truth, score.read_chains(done.stdout))


def run_stepper(*command):
    done = harness.run(*command, status=None)
    if done.returncode == UNSUPPORTED:
        raise unittest.SkipTest(done.stderr.strip())
    if done.returncode:
        raise AssertionError(done.stderr)


def step(*command, cases=("none",), start="getppid", steps=20000, period=10, seed=1,
         dump_size=32768, env=None):
    """Step `command`; see `testdata/step --help`. Skips where ptrace cannot be used."""
    harness.need("readelf", command[0])
    variables = {"PATH": "/usr/bin:/bin", "PYTHONHASHSEED": 0, "PERL_HASH_SEED": 0, **(env or {})}
    settings = [f"{name}={value}" for name, value in variables.items()]
    arguments = [*(f"--case={case}" for case in cases), "--trim", "--start", start, "--steps",
                 steps, "--period", period, "--seed", seed, "--dump-size", dump_size, "--",
                 *command]

    def fill(folder):
        run_stepper("env", "-i", *settings, STEP, "-o", folder / "run", "--buildid-dir",
                    folder / "buildid", *arguments)

    return Run(reuse.copy(settings + arguments, fill) / "run")


def expect(result, right=100, silent=0, inferred=100, false=100, samples=100):
    """Fail unless a score has at least `samples` and `right`, and at most the other percentages."""
    if len(result) < samples:
        raise AssertionError(f"only {len(result)} samples")
    if result.percent("right") < right:
        raise AssertionError(f"right is below {right}%: {result}\n{result.listing()}")
    for kind, limit in ("silent", silent), ("inferred", inferred), ("false", false):
        if result.percent(kind) > limit:
            raise AssertionError(f"{kind} is above {limit}%: {result}\n{result.listing(kind)}")
