# SPDX-License-Identifier: MIT
"""What objdump's text for an ARM or AArch64 instruction says that the decoder should give."""
import re

from decoding import CALL, INDIRECT, JUMP, NEXT, RETURN, SET, SYSCALL, TRAP, written

CONDITIONS = "(?:eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le|al)?"


def is_one_of(names, mnemonic):
    return re.fullmatch(f"(?:{names}){CONDITIONS}(?:\\..*)?", mnemonic)


def arm_expectation(line):
    """The flows that fit, and the registers written."""
    name, operands = line.mnemonic, re.sub(r"\bsp\b", "r13", line.operands)
    regs = [int(number) for number in re.findall(r"\br(\d+)", operands)]
    leading = len(re.match(r"(?:r\d+(?:, |$))*", operands)[0].split())
    for flow, names in ((JUMP, "b|cbn?z|bxj?|tb[bh]"), (CALL, "blx?"), (TRAP, "udf|bkpt|hlt")):
        if is_one_of(names, name):
            return {flow, RETURN, CALL} if name.startswith("bx") else {flow}, set()
    if is_one_of("svc", name):
        return {SYSCALL}, {0}
    if is_one_of("v?push|vpop", name):
        changed = [13]
    elif is_one_of("pop", name):
        changed = [13, *regs]
    elif name.startswith("ldm"):
        changed = regs[1:]
    elif is_one_of("ldrd|ldrexd|ldaexd", name):
        changed = regs[:2] if leading == 2 else [regs[0], regs[0] + 1]
    elif re.match("[su]mull|umlal|umaal|smlsld|mrrc", name) or is_one_of(
            "smlal(?:s|dx?|[bt][bt])?", name):
        changed = regs[:2]
    elif name.startswith("v"):
        changed = regs[:leading] if re.match("vmov|vmrs", name) else []
    elif re.match("st[rl]ex", name) or not re.match("st|cmp|cmn|tst|teq|pl[di]|m[cs]r|ldc|f", name):
        changed = [] if "APSR" in operands and name.startswith("mrc") else regs[:1]
    else:
        changed = []
    if back := re.search(r"^r(\d+)!|\[r(\d+)[^]]*\](?:!|, [^{])", operands):
        changed.append(int(back[1] or back[2]))
    return {JUMP, RETURN, CALL} if 15 in changed else {NEXT}, set(changed) - {15}


def aarch64_expectation(line):
    name, operands = line.mnemonic, line.operands
    fields = [31 if "sp" in field else int(field[1:]) if re.fullmatch(r"[wx]\d+", field) else None
              for field in re.split(r"!?, ", operands) if not re.match(r"\w{3,}.*sp|sp\w", field)]
    for flow, names in ((JUMP, r"b|bc?\..*|[ct]bn?z|br(a[ab]z?)?"), (CALL, "bl|blr(a[ab]z?)?"),
                        (RETURN, "ret(a[ab])?"), (TRAP, "udf|brk|hlt|hvc|smc|dcps.|tcancel")):
        if re.fullmatch(names, name):
            return {flow, RETURN} if operands.startswith("x30") else {flow}, set()
    if name == "svc":
        return {SYSCALL}, {0}
    if re.match("cpy[fpme]|setg?[pme]", name):
        return {NEXT}, {int(number) for number in re.findall(r"x(\d+)\]?!", operands)}
    if re.match("casp|ldn?p|lda?xp", name):
        changed = fields[:2]
    elif re.match("swp|ld(add|clr|eor|set|[su]max|[su]min)", name):
        changed = fields[1:2]
    elif re.match("stl?x|st64bv", name):
        changed = fields[:1]
    elif re.match("st|ldg$|pac[id]|aut|xpac|c?cm[pn]|tst|msr|rmif|setf|cterm|wf.t", name):
        changed = []
    else:
        changed = fields[:1]
    if back := re.search(r"\[(?:x(\d+)|sp)[^]]*\](?:!|, )", operands):
        changed.append(int(back[1] or 31))
    return {NEXT}, set(changed) - {None}


def expected_stack_change(arch, line):
    """By how much a plain push, pop or adjustment moves sp; None for any other instruction."""
    operands = line.operands.replace("r13", "sp")
    word = re.search(r"\[sp, #(-?\d+)\]!|\[sp\], #(-?\d+)$", operands)
    step = re.fullmatch(r"sp, (?:sp, )?#(\w+)(, lsl #12)?", operands)
    if word and not operands.startswith(("sp", "w")) and ", sp" not in operands:
        return int(word[1] or word[2])
    if step and is_one_of("addw?|subw?", line.mnemonic):
        return (int(step[1], 0) << (12 if step[2] else 0)) * (-1 if "sub" in line.mnemonic else 1)
    if arch == "arm" and is_one_of("push|pop", line.mnemonic) and "sp" not in operands:
        return (operands.count(",") + 1) * (-4 if "push" in line.mnemonic else 4)
    return None


def disagreement(arch, line, insn):
    """What is wrong with a decoded instruction, or None."""
    if not insn:
        return "invalid"
    flows, changed = (arm_expectation if arch == "arm" else aarch64_expectation)(line)
    if insn["length"] != line.length or insn["flow"] not in flows:
        return "length or flow"
    if insn["ends_call"] != (insn["flow"] == CALL) and (insn["flow"] == CALL or not line.thumb):
        return "call seen from behind"
    if insn["flow"] in (JUMP, CALL) and not insn["flags"] & INDIRECT and "r15" != line.operands:
        if insn["target"] != int(line.operands.split()[-1], 16):
            return "target"
    is_nop = not insn["ops"] or insn["flags"] & 4
    if written(insn) - changed or (changed - written(insn) and not (
            is_nop and re.fullmatch(r"(r\d+), \1(, lsl #0)?", line.operands))):
        return f"writes {sorted(written(insn))}, not {sorted(changed)}"
    if change := expected_stack_change(arch, line):
        sp = 13 if arch == "arm" else 31
        if [SET, sp, sp, change % 2**32] not in [[op[0], op[2], op[3], op[7] % 2**32]
                                                 for op in insn["ops"]]:
            return "change of sp"
    return None
