# SPDX-License-Identifier: MIT
"""APX code and 57-bit addresses, in hand-built samples."""
import functools
import unittest

import builder
import harness
import linked

BP = 6
PRECISE = (15, 16, 18)
# The words that `leaf` has pushed before each of its instructions, and whether rbp is spoilt.
STATES = [(0, False), (1, False), (3, False), (4, False), (7, False), (7, True), (3, True),
          (1, False), (0, False)]


@functools.cache
def program(*flags):
    harness.need_x86_64()
    return linked.Program("tests/skew/apx.S", *flags)


def samples(prog, late, bias=0, top=0x7ff000):
    """One at each instruction of `leaf`. If `late`, they are exact, with the registers after it."""
    event = builder.Event(builder.DWARF, kind=0, flags=PRECISE) if late else builder.Event(
        builder.DWARF)
    rec = builder.Recording(event, release="6.18.0", cpu="GenuineIntel,19,1,0")
    records = [prog.mmap(rec, bias)]
    for number, (pushed, is_spoilt) in enumerate(STATES[late:]):
        ip = prog.at(f"at_{number}", bias)
        frame = [5, 5, 5, 5, top, 5, 5][7 - pushed:]
        regs = {builder.X86_IP: ip, builder.X86_SP: top - 8 * (pushed + 1),
                BP: 1 if is_spoilt else top}
        records.append(rec.sample(
            2 + number, ip, misc=builder.USER | builder.EXACT * late, regs=regs,
            stack=rec.words(*frame, prog.at("in_mid", bias), 0, prog.at("in_start", bias), 0)))
    return harness.replay(builder.save(rec.file(records)), "--no-stitch")


class Apx(unittest.TestCase):
    def check(self, found, count, method=None):
        self.assertEqual([(harness.symbols(sample), sample["end"]) for sample in found],
                         [(["leaf", "mid", "_start"], "complete")] * count)
        if method:
            self.assertEqual({sample["frames"][1]["method"] for sample in found}, {method})

    def test_a_table_may_name_the_new_registers(self):
        self.check(samples(program("-DTABLE"), late=False), 9, "cfi")

    @harness.only_with("zydis")
    def test_the_instructions_give_the_rules(self):
        self.check(samples(program(), late=False), 9, "code")

    @harness.only_with("zydis")
    def test_each_instruction_is_undone(self):
        self.check(samples(program("-DTABLE"), late=True), 8)

    @harness.only_with("zydis")
    def test_five_levels_of_page_tables(self):
        for late in False, True:
            found = samples(program("-DTABLE"), late, bias=0xfe << 48, top=(1 << 56) - 4096)
            self.check(found, 9 - late)
            self.assertEqual(int(found[0]["frames"][1]["ip"], 16),
                             program("-DTABLE").at("in_mid", 0xfe << 48))


class WithoutMachineName(unittest.TestCase):
    def leaf(self, regs):
        rec = builder.Recording(builder.Event(builder.DWARF, mask=0xffff), machine="")
        sample = rec.sample(2, 0x8000, regs=regs, abi=1, stack=bytes(64))
        found = harness.replay(builder.save(rec.file([sample])))[0]
        return found["frames"][0]["ip"], found["end"]

    def test_i386_is_not_taken_for_arm(self):
        selectors = {10: 0x73, 11: 0x7b, 12: 0x7b, 13: 0x7b, 14: 0, 15: 0x33}
        self.assertEqual(self.leaf({7: 0xbfff0000, 8: 0x8000, **selectors}),
                         ("0x8000", "no-mapping"))
        self.assertEqual(self.leaf({13: 0xbeff0000, 15: 0x8000}), ("0x8000", "no-mapping"))
