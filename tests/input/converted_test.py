# SPDX-License-Identifier: MIT
"""Entries that perf inject --convert-callchain repeats or leaves out. The recordings are built."""
import functools
import re
import unittest

import builder as b
import harness

SOURCE = """
#define INLINE static inline __attribute__((always_inline))
extern "C" {
volatile int sink;
void leaf() { sink++; }
void (*volatile pointer)() = leaf;
INLINE void call_pointer() { pointer(); }
void indirect() { call_pointer(); }
INLINE void call_indirect() { indirect(); }
void direct() { call_indirect(); }
void plain(int n) { if (n) plain(n - 1); else direct(); }
void nested(int n);
INLINE void call_nested(int n) { if (n) nested(n - 1); else plain(2); }
void nested(int n) { call_nested(n); }
}
void mangled(int n);
INLINE void call_mangled(int n) { if (n) mangled(n - 1); else nested(2); }
void mangled(int n) { call_mangled(n); }
int main() { mangled(2); }
"""
WHOLE = ("leaf indirect direct plain plain plain nested nested nested mangled mangled mangled main"
         .split())


@functools.cache
def program():
    harness.need("objdump")
    folder = harness.scratch()
    (folder / "calls.cc").write_text(SOURCE)
    path = harness.compile_program(folder / "calls", "-O0", "-g", "-no-pie", "-fno-exceptions",
                                   folder / "calls.cc", compiler="g++")
    return path, harness.run("objdump", "-dC", "--no-show-raw-insn", path).stdout


def site(caller, callee):
    """The last byte of the call."""
    body = re.search(rf"^\w+ <{caller}\b.*?\n\n", program()[1], re.M | re.S)[0]
    target = r"\*.*" if callee == "leaf" else rf"\w+ <{callee}\b.*"
    return int(re.search(rf"call\w* +{target}\n +(\w+):", body)[1], 16) - 1


def recording(names, copies=None, without=()):
    """`copies` says how often perf has stored the frames of a function."""
    leaf = int(re.search(r"^(\w+) <leaf>:", program()[1], re.M)[1], 16) + 4
    entries = [leaf, *map(site, names[1:], names)]
    chain = [entry for name, entry in zip(names, entries) if name not in without
             for _ in range((copies or {}).get(name, 1))]
    rec = b.Recording(b.Event(b.PLAIN | b.CALLCHAIN))
    return b.save(rec.file([rec.mmap(0, 0x400000, 0x2000, str(program()[0])),
                            rec.sample(1, leaf, chain=[b.IN_USER, *chain])]))


@harness.only_on_x86_64
class Converted(unittest.TestCase):
    def replay(self, *arguments, **options):
        """The chain's names, and those after a gap."""
        (sample,) = harness.replay(recording(*arguments, **options))
        return harness.symbols(sample), [frame["symbol"] for frame in sample["frames"]
                                         if frame.get("after_gap") and not frame.get("inlined")]

    def test_repeats_go_and_recursion_stays(self):
        names = WHOLE[:WHOLE.index("mangled") + 1]
        for copies in {}, {"leaf": 2}, {"direct": 2}, {"indirect": 2}:
            self.assertEqual(self.replay(names, copies), (names, []), copies)

    def test_recursion_whose_entries_may_be_repeats_is_marked(self):
        self.assertEqual(self.replay(WHOLE, {"mangled": 2}), (WHOLE, ["main"]))

    def test_frames_that_perf_left_out(self):
        self.assertEqual(self.replay(WHOLE[:4], without=["leaf", "direct"]),
                         (["leaf", "indirect", "plain"], ["plain"]))

    def test_the_summary_does_not_speak_of_frame_pointers(self):
        self.assertIn("no dump to unwind", harness.unwcore("replay", recording(WHOLE[:4])).stderr)
