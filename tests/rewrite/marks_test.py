# SPDX-License-Identifier: MIT
"""Rewritten recordings that show their guesses and gaps, and the stored forms."""
import functools
import re
import unittest

import builder as b
import harness
import real
from builder import Event, Recording

FIXTURES = harness.SOURCE / "tests/rewrite/fixtures"
FRAMES = "--sysroot", harness.SOURCE / "tests/walk"
GUESSES = "stitched", "inferred", "scan"
MARKERS = {name: 0xf00 + 16 * index for index, name in enumerate(("gap", *GUESSES))}


def outlines(recording, *options, key="symbol"):
    """For each sample: its frames, with ... for a gap and the method after a guess."""
    return [" ".join("... " * frame.get("after_gap", False) + frame[key]
                     + f":{frame['method']}" * (frame["method"] in GUESSES)
                     for frame in sample["frames"])
            for sample in harness.replay(recording, "--no-inline", *options)]


def rewrite(source, *options, piped=False):
    if piped:
        return b.save(harness.unwcore("replay", "--format", "perf", *options, source,
                                      text=False).stdout)
    path = b.new_path()
    harness.unwcore("replay", "-o", path, *options, source)
    return path


class StoredForms(unittest.TestCase):
    WHOLE = "leaf saver saver saver _start"

    def test_the_first(self):
        self.assertEqual(outlines(FIXTURES / "form1.data", *FRAMES), [self.WHOLE] * 3 + ["leaf"])

    def test_the_second(self):
        path = FIXTURES / "form2.data"
        self.assertEqual(outlines(path, *FRAMES), [self.WHOLE, f"{self.WHOLE}:stitched", self.WHOLE,
                                                   "leaf ... on_rbp on_rbp _start"])
        self.assertEqual([sample["end"] for sample in harness.replay(path, *FRAMES)],
                         ["complete"] * 3 + ["recorded"])

    def test_strict_cuts_it(self):
        self.assertEqual(outlines(FIXTURES / "form2.data", "--strict", *FRAMES),
                         [self.WHOLE, "leaf saver saver saver", self.WHOLE, "leaf"])

    def test_it_keeps_its_marks_when_it_is_rewritten_again(self):
        source = FIXTURES / "form2.data"
        self.assertEqual(outlines(rewrite(source, *FRAMES), *FRAMES), outlines(source, *FRAMES))

    def test_every_marker_by_hand_in_both_byte_orders(self):
        for order in "<>":
            rec = Recording(Event(b.PLAIN | b.CALLCHAIN), order=order)
            gap, stitched, inferred, scan = (start + 8 for start in MARKERS.values())
            chain = [b.IN_USER, 0x10, scan, 0x1f, 0x2f, gap, inferred, 0x3f, stitched, 0x4f, 0x5f]
            attr = rec.attr(rec.events[0])
            source = b.save(rec.file([
                *(rec.mmap(1, start, 16, f"[{name}]") for name, start in MARKERS.items()),
                rec.sample(2, chain=chain), rec.sample(3, pid=2, chain=chain[:3]),
            ]).replace(attr, attr[:120] + rec.words(int.from_bytes(b"unwcore2", "little"))))
            for path in source, rewrite(source):
                self.assertEqual(outlines(path, key="ip"), [
                    "0x10 0x20:scan 0x30 ... 0x40:inferred 0x50:stitched 0x60:stitched",
                    "0x10 0xf39"])  # in another process, that is no marker


@functools.cache
def recording():
    """Chains of frame pointers with guesses and gaps, in a child and after an exec."""
    program = harness.compile_program(harness.scratch() / "gaps", "-O1", "-fno-omit-frame-pointer",
                                      harness.SOURCE / "tests/rewrite/gaps.c")
    script = '"$0" long_gap 200000; exec "$0" long_gap 200000'
    return harness.record(b.new_path(), "sh", "-c", script, program, call_graph="fp")


class RealRecordings(unittest.TestCase):
    def setUp(self):
        harness.need_x86_64()

    @harness.only_with("zydis")
    def test_a_replay_gives_the_marks_back(self):
        expected = outlines(recording(), key="ip")
        self.assertTrue(any(re.search(r"\.\.\. \w+:inferred", outline) for outline in expected))
        for piped in False, True:
            path = rewrite(recording(), "--mark-guesses", piped=piped)
            self.assertEqual(outlines(path, key="ip"), expected)

    @harness.only_with("zydis")
    def test_perf_shows_the_markers(self):
        for piped in False, True:
            shown = {tuple(module if module.startswith("[") else symbol
                           for symbol, module in chain[:7])
                     for chain in real.chains(rewrite(recording(), "--mark-guesses", piped=piped))
                     if chain and chain[0][0] == "spin"}
            self.assertEqual(shown, {("spin", "[gap]", "[inferred]", "owner", "long_gap", "play",
                                      "main")})

    def test_there_are_none_unless_they_are_asked_for(self):
        data = rewrite(recording()).read_bytes()
        self.assertIn(b"unwcore1", data)
        self.assertNotIn(b"[gap]", data)
