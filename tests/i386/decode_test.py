# SPDX-License-Identifier: MIT
"""The i386 decoder against objdump, on the instructions of a static C library."""
import re
import unittest

import decoding
import harness
import truth
from building import GCC
from decoding import (CALL, COMPARE, CONDITIONAL, INDIRECT, JUMP, NEXT, NONE, PADDING, RETURN, SET,
                      STORE, SYSCALL, TRAP)

LOAD_ADDRESS = 0x8048000
REGISTERS = ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"]
ESP = 4
FLOWS = [("call", CALL), ("ret", RETURN), ("j|loop|xbegin", JUMP), ("int$|sysenter", SYSCALL),
         ("hlt|ud2|int3", TRAP), ("", NEXT)]
READS_ONLY = re.compile(r"cmp[bwl]?$|test|push|bt[lw]?$|nop|i?div|mul|out|call|jmp")


def change_of_sp(insn):
    """In bytes, or None if it is no constant."""
    ops = [op for op in insn["ops"] if op[2] == ESP and op[0] not in (STORE, COMPARE)]
    if insn["clobbers"] >> ESP & 1 or any(op[0] != SET or op[3:5] != [ESP, NONE] for op in ops):
        return None
    return sum(op[-1] for op in ops)


def expected_change_of_sp(mnemonic, operands):
    def signed(text):
        return (int(text, 16) + 2**31) % 2**32 - 2**31

    if match := re.match("(push|pop)[fl]?$", mnemonic):
        return -4 if match[1] == "push" else 4
    if mnemonic == "ret":
        return 4 + int(operands[1:] or "0", 16)
    if mnemonic in ("add", "sub") and (match := re.match(r"\$(\w+),%esp$", operands)):
        return signed(match[1]) * (1 if mnemonic == "add" else -1)
    if mnemonic == "lea" and (match := re.match(r"(-?\w+)\(%esp\),%esp$", operands)):
        return signed(match[1])
    writes_sp = operands.endswith(",%esp") and not READS_ONLY.match(mnemonic)
    return None if writes_sp or mnemonic == "leave" else 0


def disagreement(vaddr, length, mnemonic, operands, insn):
    if not insn or insn["length"] != length:
        return "length"
    if mnemonic == "call" and operands.startswith(f"{vaddr + length:x} "):
        mnemonic = "push"
    flow = next(flow for pattern, flow in FLOWS if re.match(pattern, mnemonic))
    if insn["flow"] != flow or insn["ends_call"] < (flow == CALL):
        return "flow"
    if flow in (JUMP, CALL):
        if operands.startswith("*") != bool(insn["flags"] & INDIRECT):
            return "indirection"
        if not operands.startswith("*") and insn["target"] != int(operands.split()[0], 16):
            return "target"
        if bool(insn["flags"] & CONDITIONAL) != (mnemonic not in ("jmp", "call")):
            return "condition"
    if change_of_sp(insn) != expected_change_of_sp(mnemonic, operands):
        return "sp"
    last = operands.rpartition(",")[2][1:]
    if (last in REGISTERS and not READS_ONLY.match(mnemonic) and not insn["flags"] & PADDING
            and not (mnemonic == "imul" and "," not in operands)
            and REGISTERS.index(last) not in decoding.written(insn)):
        return "destination"
    return None


@harness.only_with("zydis")
class AgainstObjdump(unittest.TestCase):
    def test_c_library(self):
        harness.need("i686-linux-gnu-objdump")
        program = truth.build("conventions.c", "-O2", "-static", compiler=GCC)
        listing = harness.run("i686-linux-gnu-objdump", "-dw", "-j", ".text", program).stdout
        lines = {}
        for vaddr, code, mnemonic, operands in re.findall(
                r"^ *(\w+):\t([ \w]+)\t(?:(?:lock|rep\w*|notrack|bnd|addr16|cs) )*(\w+) *(.*)",
                listing, re.M):
            # objdump joins fwait to the instruction after it, and reads a linker's fill as code.
            if not code.startswith(("9b ", "00 00")):
                shape = mnemonic, re.sub(r"\w{3,}(?![\w,)])|0x\w+|<.*", "", operands), code[:5]
                lines[shape] = int(vaddr, 16), len(code.split()), mnemonic, operands
        self.assertGreater(len(lines), 3000)
        insns = decoding.decode("i386", program, [(vaddr - LOAD_ADDRESS, vaddr, 0)
                                                  for vaddr, *_ in lines.values()])
        faults = [(*line, fault) for line, insn in zip(lines.values(), insns)
                  if (fault := disagreement(*line, insn))]
        self.assertEqual(faults[:20], [])
