# SPDX-License-Identifier: MIT
"""The public replay and profile, against known chains and against the command."""
import random
import unittest

import harness
import scene
import truth

PROGRAMS = harness.BUILD / "tests" / "embed"
# The values of the header's flags.
STRICT, NO_STITCH = 1, 2
INLINE, LINES, MANGLED = 1, 2, 4
COUNT_SAMPLES, ANNOTATE, NO_SYMBOLS, MARK_GUESSES = 1, 2, 4, 8
# Options of the command, and the flags that mean the same.
VARIANTS = {
    "": {},
    "--strict": {"replay": STRICT},
    "--no-stitch": {"replay": NO_STITCH},
    "--no-symbols": {"profile": NO_SYMBOLS},
    "--annotate --weight samples": {"profile": ANNOTATE | COUNT_SAMPLES},
    "--mark-guesses": {"profile": MARK_GUESSES},
    "--no-inline --no-demangle": {"naming": LINES | MANGLED},
}


def embedded(output, *recordings, sysroot="", replay=0, naming=INLINE | LINES, profile=0, status=0):
    return harness.run(PROGRAMS / "replayer", sysroot, recordings[0].parent, replay, naming,
                       profile, output, *recordings, text=False, status=status).stdout


def command(output, *arguments, status=0):
    return harness.unwcore("replay", "--lines", "--format", output, *arguments, text=False,
                           status=status).stdout


def chains(recording, *options):
    """The command's samples, as the replayer prints them."""
    lines = []
    for sample in harness.replay(recording, "--lines", *options):
        lines.append("{time} {comm} {event} {skew} {repair} {end}".format_map(
            {"repair": "none", **sample}))
        lines += ["{ip} {method} {symbol} {file}:{line}".format_map(
            {"symbol": "", "file": "", "line": 0, **frame}) for frame in sample["frames"]]
    return lines


class SameAsTheCommand(unittest.TestCase):
    def check(self, recording):
        """Returns the folded stacks of each variant."""
        for options, flags in VARIANTS.items():
            for output in "folded", "pprof", "firefox":
                with self.subTest(output=output, options=options):
                    self.assertEqual(embedded(output, recording, **flags),
                                     command(output, *options.split(), recording))
            if "profile" not in flags:
                self.assertEqual(embedded("chains", recording, **flags).decode().splitlines(),
                                 chains(recording, *options.split()))
        return {options: embedded("folded", recording, **flags)
                for options, flags in VARIANTS.items()}

    def test_skewed_samples(self):
        folded = self.check(scene.DEMO)
        self.assertIn(b";main", folded[""])
        self.assertNotIn(b";main", folded["--no-symbols"])
        self.assertNotEqual(folded["--strict"], folded[""])

    def test_cut_chains(self):
        program = truth.build(harness.SOURCE / "tests/history/deep.c", "-O1", "-g", "-Wl,-z,now")
        recording = truth.step(program, period=10, dump_size=1024).recording()
        folded = self.check(recording)
        self.assertIn(b" stitched main ", embedded("chains", recording))
        self.assertNotEqual(folded["--no-stitch"], folded[""])

    def test_a_damaged_recording_gives_what_is_intact(self):
        whole = scene.random_scene(random.Random(1), 200)
        cut = whole.root / "cut.data"
        cut.write_bytes(whole.path.read_bytes()[:whole.path.stat().st_size // 2])
        for output in "folded", "pprof", "firefox":
            self.assertEqual(embedded(output, cut, sysroot=whole.root, status=3),
                             command(output, "--sysroot", whole.root, cut, status=3))
        self.assertGreater(embedded("folded", cut, sysroot=whole.root, status=3).count(b"\n"), 50)

    def test_recordings_with_several_events_merge(self):
        first = scene.Scene([scene.Sample(["main", "a"], event=name) for name in "xyx"])
        second = scene.Scene([scene.Sample(["main", "a"], event=name) for name in "zy"])
        recordings = first.path, second.path.rename(first.root / "second.data")
        for output in "folded", "pprof", "firefox":
            self.assertEqual(embedded(output, *recordings, sysroot=first.root),
                             command(output, "--sysroot", first.root, *recordings))
        self.assertEqual(embedded("folded", *recordings, sysroot=first.root),
                         b"x;app;main;a 200\ny;app;main;a 200\nz;app;main;a 100\n")


class KnownChains(unittest.TestCase):
    def test_every_sample_of_many_batches_is_counted(self):
        many = scene.random_scene(random.Random(2), 5000)
        self.assertEqual(scene.read_folded(embedded("folded", many.path, sysroot=many.root)),
                         many.totals())
        profile = scene.Profile(embedded("pprof", many.path, sysroot=many.root))
        self.assertEqual(profile.totals("cpu-clock"), many.totals())

    def test_a_recording_without_samples(self):
        empty = scene.Scene([])
        self.assertEqual(embedded("folded", empty.path), b"")
        self.assertEqual(scene.Profile(embedded("pprof", empty.path)).samples, [])


class Example(unittest.TestCase):
    def test_it_is_short(self):
        self.assertLess((harness.SOURCE / "examples/to_pprof.c").read_text().count("\n"), 40)

    def test_it_writes_the_commands_pprof(self):
        recording = truth.step(truth.build("plain.c", "-O2", "-g"), 2, steps=3000).recording()
        written = harness.run(PROGRAMS / "to_pprof", recording, text=False).stdout
        self.assertTrue(any("main" in stack for stack in scene.Profile(written).totals("samples")))
        self.assertEqual(written, command("pprof", recording))

    def test_it_keeps_the_intact_samples_of_a_cut_recording(self):
        recording = truth.step(truth.build("plain.c", "-O2", "-g"), 2, steps=3000).recording()
        cut = harness.scratch() / "cut.data"
        cut.write_bytes(recording.read_bytes()[:recording.stat().st_size // 2])
        done = harness.run(PROGRAMS / "to_pprof", cut, text=False, status=1)
        stacks = scene.Profile(done.stdout).totals("samples")
        self.assertTrue(any("main" in stack for stack in stacks))
        self.assertIn(b"damaged", done.stderr)

    def test_it_says_what_is_wrong_with_a_file(self):
        done = harness.run(PROGRAMS / "to_pprof", harness.SOURCE / "README.md", status=1)
        self.assertIn("perf", done.stderr)
        self.assertEqual(done.stdout, "")
