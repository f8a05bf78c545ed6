# SPDX-License-Identifier: MIT
"""The RISC-V decoder against objdump, and against what qemu does with the same instructions."""
import functools
import random
import re
import struct
import unittest

import decoding
import emulated
import harness
from decoding import CALL, JUMP, NEXT, RETURN, SYSCALL, TRAP

ALTERNATE_LINK = 32
RA, SP, T0, A0 = 1, 2, 5, 10
STATIC_BIAS = 0x10000
STANDARD = "rv64gcv_zba_zbb_zbc_zbs_zbkb_zbkx_zknd_zkne_zknh_zfh_zicbom_zicboz_zawrs"
T_HEAD = "rv64gc_" + "_".join(f"xthead{name}" for name in (
    "ba", "bb", "bs", "cmo", "condmov", "fmemidx", "fmv", "mac", "memidx", "mempair", "sync"))


def disassemble(*arguments):
    lines = decoding.disassemble("riscv64", "-d", "-j.text", "-Mnumeric,no-aliases", *arguments)
    return [line._replace(operands=line.operands.split(" #")[0]) for line in lines]


def assemble(source, extensions):
    """The lines of an object file, and the bytes of its code in a file of their own."""
    harness.need("riscv64-linux-gnu-as")
    folder = harness.scratch()
    harness.run("riscv64-linux-gnu-as", f"-march={extensions}", "-o", folder / "o", input=source)
    harness.run("riscv64-linux-gnu-objcopy", "-Obinary", "-j.text", folder / "o", folder / "code")
    return disassemble(folder / "o"), folder / "code"


def decoded(lines, path, bias=0):
    places = [(line.vaddr - bias, line.vaddr, 0) for line in lines]
    return list(zip(lines, decoding.decode("riscv64", path, places)))


def registers(line):
    return [int(number) for number in re.findall(r"\bx(\d+)", line.operands)]


def has_offset(line):
    return re.search(r"[1-9]\d*\(", line.operands)


def expectation(line):
    """The flow, and the registers that are written, apart from a call's link."""
    name, regs = line.mnemonic.removeprefix("c."), registers(line)
    if re.fullmatch("b(eq|ne|lt|ge)[uz]?|j", name):
        return JUMP, set()
    if name in ("jal", "jalr", "jr"):
        link = regs[0] if line.length == 4 else RA * (name == "jalr")
        if not link and name != "jal" and regs[-1] in (RA, T0) and not has_offset(line):
            return RETURN, set()
        return (CALL, set()) if link in (RA, T0) else (JUMP, {link})
    if name == "ecall":
        return SYSCALL, {A0}
    if re.fullmatch("ebreak|unimp|[msud]ret|wfi|[sh]fence.*", name):
        return TRAP, set()
    if re.fullmatch(r"th\.l(dd|wu?d)", name):
        return NEXT, set(regs[:2])
    stores = re.fullmatch(r"s[bhwd](sp)?|th\.(s(u?r[bhwd]|[bhwd]i[ab]|[dw]d)|.*cache.*)", name)
    changed = set(regs[:1]) if re.match(r"x\d", line.operands) and not stores else set()
    return NEXT, changed | set(regs[1:2] if re.fullmatch(r"th\.[ls].u?i[ab]", name) else [])


def expected_operation(line):
    """For an addition of a constant, a load or a store: the kind, register, base and constant."""
    name, regs = line.mnemonic.removeprefix("c."), registers(line)
    regs = [reg or decoding.NONE for reg in regs]
    if re.fullmatch("addi(4spn|16sp)?", name) and regs[0] != decoding.NONE:
        return decoding.SET, regs[0], regs[-1], int(line.operands.split(",")[-1], 0)
    if re.fullmatch("[ls][bhwd](u|sp)?", name) and regs[0] != decoding.NONE:
        return (decoding.LOAD if name[0] == "l" else decoding.STORE, *regs,
                int(re.search(r",(-?\d+)\(", line.operands)[1]))
    return None


def disagreement(line, insn):
    """What is wrong with a decoded instruction, or None."""
    if not insn:
        return "invalid"
    if insn["length"] == 8:
        return None if line.mnemonic == "auipc" else "joined"
    flow, changed = expectation(line)
    if (insn["length"], insn["flow"]) != (line.length, flow):
        return "length or flow"
    if flow == CALL and not insn["ends_call"] and not has_offset(line):
        return "call seen from behind"
    if flow in (JUMP, CALL) and not insn["flags"] & decoding.INDIRECT:
        if insn["target"] != int(line.operands.split(",")[-1], 16):
            return "target"
    if decoding.written(insn) != changed - {0}:
        return f"writes {sorted(decoding.written(insn))}"
    operations = [(op.kind, op.reg, op.base, op.imm) for op in map(decoding.Op._make, insn["ops"])]
    return "operation" if expected_operation(line) not in [None, *operations] else None


@functools.cache
def c_library():
    """The first part of a static program's code."""
    program = emulated.compiled("rv-Os-millicode")
    return decoded(disassemble("--stop-address=0x20000", program), program, STATIC_BIAS)


class AgainstObjdump(unittest.TestCase):
    def check(self, pairs, least):
        self.assertGreater(len(pairs), least)
        faults = [(hex(line.vaddr), *line[3:], fault) for line, insn in pairs
                  if (fault := disagreement(line, insn))]
        self.assertEqual(faults[:20], [])

    def check_encodings(self, numbers, extensions, least):
        source = "".join(f".insn {number:#x}\n" for number in numbers)
        self.check(decoded(*assemble(source, extensions)), least)

    def test_c_library(self):
        self.check(list({pair[0][3:]: pair for pair in c_library()}.values()), 8000)

    def test_compressed_encodings(self):
        halves = [half for half in range(0, 1 << 16, 7) if half % 4 != 3]
        self.check_encodings(halves, STANDARD, 6500)

    def test_random_encodings(self):
        numbers = random.Random(1)
        words = (numbers.getrandbits(32) | 3 for _ in range(12000))
        self.check_encodings((word for word in words if word & 0x1f != 0x1f), STANDARD, 4000)

    def test_t_head(self):
        numbers = random.Random(1)
        self.check_encodings((numbers.getrandbits(25) << 7 | 0x0b for _ in range(4000)), T_HEAD,
                             1500)

    def test_few_instructions_look_like_calls_from_behind(self):
        others = [insn["ends_call"] for _, insn in c_library() if insn["flow"] != CALL]
        self.assertLess(sum(others) / len(others), 0.0005)


class ByTheManual(unittest.TestCase):
    """Pairs of instructions, and extensions that are newer than Debian 12's objdump."""

    def decode(self, layout, *numbers):
        path = harness.scratch() / "code"
        path.write_bytes(struct.pack(layout, *numbers))
        return decoding.decode("riscv64", path, [(0, 0x10000, 0)])[0]

    def test_far_calls_and_jumps(self):
        for words, flow, flags, changed in [
                ((0x00002097, 0xff0080e7), CALL, 0, set()),  # call
                ((0x00002297, 0xff0282e7), CALL, ALTERNATE_LINK, set()),  # call t0
                ((0x00002317, 0xff030067), JUMP, 0, {6})]:  # tail
            insn = self.decode("<II", *words)
            self.assertEqual((insn["length"], insn["flow"], insn["flags"], insn["target"],
                              decoding.written(insn)), (8, flow, flags, 0x11ff0, changed))

    def test_a_jump_by_another_register_is_not_joined(self):
        self.assertEqual(self.decode("<II", 0x00002517, 0x00078067)["length"], 4)

    def test_zcb_is_as_its_long_forms(self):
        for half, text in [(0x81e8, "lbu a0, 3(a1)"), (0x85a8, "lhu a0, 2(a1)"),
                           (0x85e8, "lh a0, 2(a1)"), (0x89c8, "sb a0, 1(a1)"),
                           (0x8da8, "sh a0, 2(a1)"), (0x9d61, "andi a0, a0, 255"),
                           (0x9d65, "sext.b a0, a0"), (0x9d71, "add.uw a0, a0, zero"),
                           (0x9d75, "not a0, a0"), (0x9d4d, "mul a0, a0, a1")]:
            (_, long_form), = decoded(*assemble(text + "\n", "rv64g_zba_zbb"))
            self.assertEqual({**self.decode("<H", half), "length": 4}, long_form, text)

    def test_later_extensions_write_only_their_destination(self):
        for layout, number, changed in [("<I", 0x0ec5d533, {A0}),  # czero.eqz a0, a1, a2
                                        ("<I", 0xce104073, set()),  # sspush ra
                                        ("<I", 0xcdc0c073, set()),  # sspopchk ra
                                        ("<I", 0xcdc04573, {A0}),  # ssrdp a0
                                        ("<H", 0x6081, set()),  # c.sspush ra
                                        ("<H", 0x6281, set()),  # c.sspopchk t0
                                        ("<I", 0x00000017, set()),  # lpad 0
                                        ("<I", 0x28e6452f, {A0, A0 + 1})]:  # amocas.q a0, a4, (a2)
            insn = self.decode(layout, number)
            self.assertEqual((insn["flow"], decoding.written(insn)), (NEXT, changed), hex(number))


class AgainstExecution(unittest.TestCase):
    def test_registers_and_targets(self):
        program = emulated.compiled("rv-Os-millicode")
        log = harness.scratch() / "log"
        harness.run(*emulated.tracing_qemu("riscv64"), "-D", log, program, "quiet")
        trace = [(int(state.split(None, 1)[0], 16), state)
                 for state in log.read_text().split(" pc ")[1:]]
        firsts = {pc: at for at, (pc, _) in reversed(list(enumerate(trace[:-2])))}
        self.assertGreater(len(firsts), 5000)
        insns = decoding.decode("riscv64", program, [(pc - STATIC_BIAS, pc, 0) for pc in firsts])
        for (pc, at), insn in zip(firsts.items(), insns):
            steps = trace[at], trace[at + 1 + (insn["length"] == 8)]
            regs, next_regs = ([int(text, 16) for text in re.findall(r"/\w+ +(\w+)", state)[:32]]
                               for _, state in steps)
            after = decoding.run_operations(insn, regs, {}, 64)
            if insn["flow"] == CALL:
                after[T0 if insn["flags"] & ALTERNATE_LINK else RA] = pc + insn["length"]
            self.assertEqual([reg for reg, value in enumerate(next_regs)
                              if after[reg] not in (None, value)], [], hex(pc))
            targets = [pc + insn["length"]] * (insn["flow"] in (NEXT, SYSCALL) or insn["flags"] & 1)
            self.assertIn(steps[1][0], [*targets, after.get(decoding.TARGET, insn["target"])], pc)
