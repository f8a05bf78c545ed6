# SPDX-License-Identifier: MIT
"""The bounds of functions that have no size or no symbol, against the symbols before stripping."""
import functools
import random
import unittest

import harness
import naming
from naming import ask, functions, own_names

KERNELS = harness.SOURCE / "tests/names/bounds/kernels.S"
X86, AARCH64, ARM = "x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"
NO_TABLES = "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"


def library(source, *flags, compiler=X86):
    """`source` is a path, or the text of an assembly file."""
    folder = harness.scratch()
    if isinstance(source, str):
        (folder / "a.S").write_text(source)
        source = folder / "a.S"
    return harness.compile_program(folder / "lib", "-shared", "-fPIC", "-nostdlib", *flags, source,
                                   compiler=compiler)


def stripped(binary, option="--strip-all"):
    harness.need("llvm-objcopy")
    copy = harness.scratch() / "lib"
    harness.run("llvm-objcopy", option, binary, copy)
    return copy


def starts(binary):
    return {name: symbol.start for name, symbol in functions(binary).items()}


def synthetic(start):
    return f"lib+{start:#x}"


@functools.cache
def kernels(compiler):
    """The library with a symbol for each label but the ends, and the range of each function."""
    marked = library(KERNELS, compiler=compiler)
    at = starts(marked)
    unmarked = harness.scratch() / "lib"
    harness.need("llvm-objcopy")
    harness.run("llvm-objcopy", "--wildcard", "--strip-symbol=end_*", marked, unmarked)
    return unmarked, {name[4:]: range(at[name[4:]], end) for name, end in at.items()
                      if name.startswith("end_")}


class Assembly(unittest.TestCase):
    def check(self, binary, extents, expected_name):
        addresses = [(name, address) for name, extent in extents.items() for address in extent]
        found = ask(binary, [address for _, address in addresses])
        self.assertEqual({(name, names[0].symbol, names[0].start)
                          for (name, _), names in zip(addresses, found)},
                         {(name, expected_name(name), extent.start)
                          for name, extent in extents.items()})

    @harness.only_with("zydis")
    def test_an_inner_label_does_not_beat_its_function(self):
        for compiler in X86, AARCH64, ARM:
            with self.subTest(compiler=compiler):
                self.check(*kernels(compiler), lambda name: name)

    @harness.only_with("zydis")
    def test_an_exported_label_names_only_its_own_code(self):
        for compiler in X86, AARCH64, ARM:
            for option in "--strip-all", "--discard-all":
                with self.subTest(compiler=compiler, option=option):
                    binary, extents = kernels(compiler)
                    self.check(stripped(binary, option), extents,
                               lambda name: name if name in ("exported", "tail_caller", "typed")
                               else synthetic(extents[name].start))

    def test_padding_has_no_name(self):
        binary, extents = kernels(X86)
        self.assertEqual(own_names(binary, [extents["exported"].stop + 1]), [""])

    def test_two_functions_in_one_table_entry(self):
        binary = library(".type first, @function; .type second, @function; .cfi_startproc\n"
                         "first: nop; ret; second: nop; inner: ret; .cfi_endproc\n")
        at = starts(binary)
        self.assertEqual(own_names(binary, [at["first"] + 1, at["second"], at["inner"]]),
                         ["first", "second", "second"])

    @harness.only_with("zydis")
    def test_local_labels_of_nasm_belong_to_their_function(self):
        binary = library("scale: call scale.row; jmp *%rax; scale.w4: ret; scale.row: ret\n"
                         "other.row: ret\n")
        at = starts(binary)
        self.assertEqual(own_names(binary, [at["scale.w4"], at["scale.row"], at["other.row"]]),
                         ["scale", "scale", "other.row"])

    @harness.only_with("zydis")
    def test_tables_that_are_indexed_from_before_their_start(self):
        binary = library("""
first:  lea cases - 8(%rip), %rdx; tzcnt %edi, %edi; movslq (%rdx, %rdi, 4), %rax
        lea first(%rip), %rdx; add %rdx, %rax; jmp *%rax
w4:     inc %eax; ret
w8:     dec %eax; ret
second: jmp *%rsi
other:  neg %eax; ret
        .section .rodata; .long 1 << 30, 1 << 30
cases:  .long w4 - first, w8 - first, other - first
""")
        at = starts(binary)
        self.assertEqual(own_names(stripped(binary), [at["w4"], at["w8"], at["second"]]),
                         [synthetic(at[name]) for name in ("first", "first", "second")])

    @harness.only_with("zydis")
    def test_entries_that_share_a_body(self):
        binary = library("helper: ret\n" + "".join(
            f".balign 16; entry{n}: mov ${n}, %ecx; jmp body\n" for n in range(3))
            + ".balign 16; last: mov $3, %ecx; body: call helper; jmp *%r8\n")
        at = [start for name, start in starts(binary).items() if name != "body"]
        self.assertEqual(own_names(stripped(binary), at), list(map(synthetic, at)))

    @harness.only_with("zydis")
    def test_constants_between_functions(self):
        generator = random.Random(1)
        binary = library("".join(
            f".balign 16; f{n}: push %rbx; inc %eax; pop %rbx; ret; .balign 16\n"
            f".byte {str(list(generator.randbytes(64)))[1:-1]}; .fill 16, 1, 6\n"
            for n in range(20)))
        at = list(starts(binary).values())
        self.assertEqual(own_names(stripped(binary), [start + 1 for start in at]),
                         list(map(synthetic, at)))

    @harness.only_with("zydis")
    def test_a_long_function_has_one_name_whatever_is_asked_first(self):
        binary = library("before: ret; long: push %rbx\n"
                         ".rept 200; jz 1f\n.rept 100; movabs $1, %rax\n.endr; jmp 2f\n"
                         "1: inc %eax; 2:\n.endr; pop %rbx; ret; after: ret\n")
        at = starts(binary)
        addresses = range(at["long"], at["after"], 4999)
        for order in addresses, addresses[::-1]:
            self.assertEqual(own_names(stripped(binary), [*order, at["after"]], "-s", 1),
                             [synthetic(at["long"])] * len(order) + [synthetic(at["after"])])

    @harness.only_with("zydis")
    def test_traps_before_a_prologue_divide_a_large_gap(self):
        # Each function ends in a jump to the next. The constants only look like padding.
        binary = library("".join(
            f".balign 16, 0xcc; f{n}: push %r14; push %r13; push %r12\n"
            "movabs $0xcccccccccccccccd, %rax; push %rbx\n"
            f".rept {n * 37 % 41 * 16}; movabs $1, %rax\n.endr\n"
            f"pop %rbx; pop %r12; pop %r13; pop %r14; jz f{n + 1}; ret; int3; int3\n"
            for n in range(50)) + "f50: ret\n")
        at = sorted(starts(binary).values())
        owners = {address: start for start, end in zip(at, at[1:])
                  for address in (start, start + 16, (start + end) // 2)}
        self.assertGreater(at[-1] - at[0], 2 << 16)
        for order in list(owners), list(owners)[::-1]:
            self.assertEqual(own_names(stripped(binary), order, "-s", 1),
                             [synthetic(owners[address]) for address in order])

    def test_a_debug_file_alone_has_the_nearest_label(self):
        binary = library(".type typed, @function; bare: nop; ret; typed: nop; inner: ret\n",
                         "-Wl,--build-id")
        identity, at, root = harness.build_id(binary), starts(binary), harness.scratch()
        debug = root / ".build-id" / identity[:2] / f"{identity[2:]}.debug"
        debug.parent.mkdir(parents=True)
        stripped(binary, "--only-keep-debug").rename(debug)
        self.assertEqual(own_names(root / "gone", [at["bare"] + 1, at["inner"]], "-b", identity,
                                   "-d", root), ["bare", "typed"])

    def test_a_module_with_no_path_goes_by_its_build_id(self):
        binary = library(".cfi_startproc; hidden: ret; .cfi_endproc\n", "-Wl,--build-id")
        identity, start = harness.build_id(binary), starts(binary)["hidden"]
        root = harness.scratch()
        found = root / ".build-id" / identity[:2] / identity[2:]
        found.parent.mkdir(parents=True)
        stripped(binary).rename(found)
        self.assertEqual(own_names("", [start], "-b", identity, "-d", root),
                         [f"[{identity}]+{start:#x}"])

    def test_allocation_failures(self):
        binary, extents = kernels(X86)
        done = naming.drive(stripped(binary), [extent.start for extent in extents.values()], "-w")
        self.assertGreater(done.stderr.count(": -1\n"), 10)


def random_program(generator, count):
    """Functions of many shapes, which only a table in the data refers to, or their neighbours."""
    def call():
        return f"f{generator.randrange(count)}(a + {generator.randrange(99)}, p)"

    def cases(action):
        return "switch (a) {" + "".join(
            f"case {n}: {action(n)};" for n in range(generator.randrange(5, 9))) + "} return -1;"

    shapes = [
        lambda: f"return a * {generator.randrange(10**9)};",
        lambda: f"p[1] = a; return {call()};",
        lambda: f"return {call()} + {call()};",
        lambda: f"if (!p) return 0; while (*p != a) p++; return {call()} + 1;",
        lambda: f"while (p && *p > {generator.randrange(99)}) p = *(int **)p; return !p;",
        lambda: f"if (a > 9) abort(); if ({call()}) abort(); return a;",
        lambda: f"{call()}; abort();",
        lambda: cases(lambda n: f"return p[{n}] * {generator.randrange(2, 999)}"),
        lambda: cases(lambda n: f"p[{n}] = {call()}; break"),
    ]
    return ("void abort(void);\n"
            + "".join(f"__attribute__((noipa)) static int f{n}(int a, int *p);\n"
                      for n in range(count))
            + "".join(f"int f{n}(int a, int *p) {{ {shapes[n % len(shapes)]()} }}\n"
                      for n in generator.sample(range(count), count))
            + f"void *table[] = {{ {', '.join(f'f{n}' for n in range(count))} }};\n")


class Compiled(unittest.TestCase):
    @harness.only_with("zydis")
    def test_each_stripped_function_has_one_name_of_its_own(self):
        for seed, (compiler, *flags) in enumerate([
                (X86, "-O0", *NO_TABLES), (X86, "-O2", *NO_TABLES), (X86, "-Os", *NO_TABLES),
                (AARCH64, "-O2", *NO_TABLES), (ARM, "-O2", "-mthumb"),
                (ARM, "-O2", "-marm", "-funwind-tables")]):
            with self.subTest(compiler=compiler, flags=flags):
                source = harness.scratch() / "a.c"
                source.write_text(random_program(random.Random(seed), 36))
                binary = library(source, "-fno-reorder-blocks-and-partition", *flags,
                                 compiler=compiler)
                mask = ~1 if compiler == ARM else ~0
                owners = {address: start & mask for start, size in functions(binary).values()
                          for address in range(start & mask, (start & mask) + size)}
                found = dict(zip(owners, own_names(stripped(binary), list(owners))))
                # The literals and the padding after a function's last instruction have no name.
                self.assertEqual({(owners[address], name) for address, name in found.items()
                                  if name or address == owners[address]},
                                 {(start, synthetic(start)) for start in owners.values()})
                self.assertGreater(sum(map(bool, found.values())), 0.9 * len(found))
