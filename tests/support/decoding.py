# SPDX-License-Identifier: MIT
"""Runs unwcore's decoders and objdump, and executes a decoded instruction's operations."""
import collections
import json
import re

import harness

NEXT, JUMP, CALL, RETURN, SYSCALL, TRAP = range(6)
SET, LOAD, STORE, AND, EXTEND, COMPARE, MULTIPLY = range(7)
CONDITIONAL, INDIRECT, PADDING = 1, 2, 4
SIGNED = 1
TARGET, NONE = 33, 255
TRIPLES = {"arm": "arm-linux-gnueabihf", "aarch64": "aarch64-linux-gnu",
           "riscv64": "riscv64-linux-gnu"}

Op = collections.namedtuple("Op", "kind flags reg base index width scale imm")
Line = collections.namedtuple("Line", "vaddr thumb length mnemonic operands")


def decode(arch, path, places):
    """Decode at each (file offset, address, mode)."""
    done = harness.run(harness.BUILD / "tests/support/decode", arch, path,
                       input="".join(f"{a} {b} {int(c)}\n" for a, b, c in places))
    return json.loads("[" + ",".join(done.stdout.split()) + "]")


def written(insn):
    """The general registers that an instruction changes, apart from linking."""
    return ({reg for reg in range(32) if insn["clobbers"] >> reg & 1}
            | {op[2] for op in insn["ops"] if op[0] not in (STORE, COMPARE) and op[2] < 32})


def disassemble(arch, *arguments):
    """The instructions that objdump knows and finds predictable."""
    objdump = f"{TRIPLES[arch]}-objdump"
    harness.need(objdump)
    names = ["-Mreg-names-raw"] if arch == "arm" else []
    text = harness.run(objdump, *names, *arguments).stdout
    for vaddr, code, mnemonic, rest in re.findall(
            r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t([a-z]\S*)\t?(.*)$", text, re.M):
        if not re.search("unpredictable|undefined|illegal|invalid|note:|\\?", rest, re.I):
            yield Line(int(vaddr, 16), len(code.split()[0]) == 4, len(code.replace(" ", "")) // 2,
                       mnemonic, re.split(r"\s*(?:@|;|//|<)", rest)[0])


def run_operations(insn, regs, memory, bits):
    """The registers after an instruction, with None for what it leaves open."""
    regs = dict(enumerate(regs))
    for op in map(Op._make, insn["ops"]):
        base, index = (0 if reg == NONE else regs.get(reg) for reg in (op.base, op.index))
        total = None if None in (base, index) else (base + index * op.scale + op.imm) % 2**bits
        if op.kind == STORE:
            if total is not None:
                for addr in range(total - 7, total + op.width):
                    if addr in memory and addr + memory[addr][0] > total:
                        del memory[addr]
                memory[total] = op.width, regs.get(op.reg)
        elif op.kind == SET:
            regs[op.reg] = total
        elif op.kind == AND:
            regs[op.reg] = None if op.base == NONE else base and base & op.imm % 2**bits
        elif op.kind == MULTIPLY:
            regs[op.reg] = base and index and base * index % 2**bits
        elif op.kind != COMPARE:
            width, value = memory.get(total, (0, None)) if op.kind == LOAD else (8, base)
            if width >= op.width and value is not None:
                value %= 256**op.width
                if op.flags & SIGNED and value >> (8 * op.width - 1):
                    value += 2**bits - 256**op.width
            regs[op.reg] = value if width >= op.width else None
    return {**regs, **{reg: None for reg in range(32) if insn["clobbers"] >> reg & 1}}
