# SPDX-License-Identifier: MIT
"""The ARM decoders against objdump, and against what qemu does with the same instructions."""
import functools
import random
import re
import unittest

import decoding
import emulated
import harness
import objdump_text

# Old coprocessors, microcontrollers' loops, privileged code, and compares that set no flags.
FOREIGN = re.compile(r"ldc|stc|cdp|m[cr]+2|cf|[ls]fm|ldf|stf|bf[lxc]?$|bfcsel|bflx|[dw]ls|le|"
                     r"[sh][mv]c|eret|undefined|bl?xns|csinc|csinv|csneg|csel|cset|cinc|cneg")


def unsure(line):
    """Whether objdump makes more of random bytes than a Linux process could."""
    return (FOREIGN.match(line.mnemonic) or re.search("[?<]|pli", line.mnemonic)
            or "^" in line.operands
            or re.search("r15|pc", line.operands) and not re.match("ldr[^bhs]|ldm", line.mnemonic)
            or not line.thumb and re.match("cmp|cmn|tst|teq|msr", line.mnemonic))


@functools.cache
def static_program(name):
    """A program, its instructions by address, and how far addresses are from file offsets."""
    program = emulated.compiled(name)
    arch = "aarch64" if name.startswith("a64") else "arm"
    lines = list(decoding.disassemble(arch, "-d", "-j", ".text", program))
    bias = 0x10000 if arch == "arm" else 0x400000
    insns = decoding.decode(arch, program, [(x.vaddr - bias, x.vaddr, x.thumb) for x in lines])
    return arch, program, list(zip(lines, insns))


class AgainstObjdump(unittest.TestCase):
    def check(self, arch, pairs, least):
        self.assertGreater(len(pairs), least)
        faults = [(hex(line.vaddr), *line[3:], fault) for line, insn in pairs
                  if (fault := objdump_text.disagreement(arch, line, insn))]
        self.assertEqual(faults[:20], [])

    def test_c_library(self):
        for name in "arm-O2-static", "a64-Os-static":
            arch, _, pairs = static_program(name)
            pairs = list({line[3:]: (line, insn) for line, insn in pairs}.values())[::2]
            self.check(arch, [pair for pair in pairs if not FOREIGN.match(pair[0].mnemonic)
                              or arch != "arm"], 10000)

    def test_random_encodings(self):
        path = harness.scratch() / "random"
        path.write_bytes(random.Random(1).randbytes(40000))
        for arch, *options in (("aarch64", "-maarch64"), ("arm", "-marmv8-a"),
                               ("arm", "-marmv8-a", "-Mforce-thumb")):
            lines = list(decoding.disassemble(arch, "-D", "-bbinary", *options, path))
            insns = decoding.decode(arch, path, [(x.vaddr, x.vaddr, x.thumb) for x in lines])
            pairs = [(line, insn) for line, insn in zip(lines, insns)
                     if arch != "arm" or not unsure(line)]
            valid = [pair for pair in pairs if pair[1]]
            self.assertGreater(len(valid), 0.97 * len(pairs))
            self.check(arch, valid, 3000)

    def test_mode_is_guessed_as_the_mapping_symbols_have_it(self):
        pairs = static_program("arm-O2-static")[2]
        for thumb in False, True:
            guesses = [insn["guess"] == thumb for line, insn in pairs
                       if insn and line.thumb == thumb and line.vaddr % 4 == 0]
            self.assertGreater(len(guesses), 1000)
            self.assertGreater(sum(guesses) / len(guesses), 0.998)

    def test_few_thumb_instructions_look_like_calls_from_behind(self):
        others = [insn["ends_call"] for _, insn in static_program("arm-O2-static")[2]
                  if insn and insn["flow"] != decoding.CALL]
        self.assertLess(sum(others) / len(others), 0.0005)


class AgainstExecution(unittest.TestCase):
    def trace(self, arch, program):
        """(pc, registers) before each instruction."""
        log = harness.scratch() / "log"
        harness.run(*emulated.tracing_qemu(arch), "-D", log, program, "quiet")
        states = log.read_text().split("R00" if arch == "arm" else " PC")[1:]
        for state in states:
            values = [int(text, 16) for text in re.findall(r"=(\w+)", state)]
            yield (values[15], values[:15]) if arch == "arm" else (values[0], values[1:33])

    def check(self, name):
        arch, program, pairs = static_program(name)
        insns = {line.vaddr: (line, insn) for line, insn in pairs}
        bits, link = (32, 14) if arch == "arm" else (64, 30)
        trace = list(self.trace(arch, program))
        memory, checked = {}, set()
        for (pc, regs), (next_pc, next_regs) in zip(trace, trace[1:]):
            line, insn = insns.get(pc, (None, None))
            if not insn or next_pc == pc:
                continue
            skipped = insn["flags"] & decoding.CONDITIONAL and next_pc == pc + insn["length"]
            if insn["flow"] == decoding.SYSCALL or (skipped and line.mnemonic.startswith("st")) \
                    or re.match("dc|st[1-4xl]|strex|cas|swp|ldadd", line.mnemonic):
                memory.clear()  # written in ways that the operations do not tell
                continue
            if skipped and regs == next_regs:
                continue
            after = decoding.run_operations(insn, regs, memory, bits)
            if insn["flow"] == decoding.CALL:
                after[link] = pc + insn["length"] + line.thumb
            for reg, value in enumerate(next_regs):
                self.assertIn(after[reg], (None, value), f"register {reg} after {line}")
            target = (after.get(decoding.TARGET) if insn["flags"] & decoding.INDIRECT
                      else insn["target"] | insn["target_state"])
            if insn["flow"] == decoding.NEXT:
                self.assertEqual(next_pc, pc + insn["length"], line)
            elif target is not None and next_pc in insns:
                self.assertEqual(target, next_pc + insns[next_pc][0].thumb, line)
            checked.add(pc)
        self.assertGreater(len(checked), 5000)

    def test_arm_and_thumb(self):
        self.check("arm-O2-static")

    def test_aarch64(self):
        self.check("a64-Os-static")
