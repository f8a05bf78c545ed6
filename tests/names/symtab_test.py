# SPDX-License-Identifier: MIT
"""Names from symbol tables and PLT stubs, against nm and objdump."""
import functools
import random
import re
import shutil
import struct
import unittest

import harness
import naming
from naming import ask, functions, own_names

SOURCE = naming.PROGRAMS / "plain.c"


@functools.cache
def build(*flags, compiler="gcc"):
    if "-fuse-ld=lld" in flags:
        harness.need("ld.lld")
    return harness.compile_program(harness.scratch() / "plain", "-O1", "-fno-toplevel-reorder",
                                   *flags, SOURCE, compiler=compiler)


def changed(binary, *options):
    harness.need("llvm-objcopy")
    copy = harness.scratch() / "plain"
    harness.run("llvm-objcopy", *options, binary, copy)
    return copy


def need_x86(binary):
    if "bare" not in functions(binary):
        raise unittest.SkipTest("the program's assembly is for x86_64")


class Symbols(unittest.TestCase):
    def test_first_and_last_byte(self):
        binary = build()
        for name in "main", "hidden":
            start, size = functions(binary)[name]
            for (found,) in ask(binary, [start, start + size - 1]):
                self.assertEqual((found.symbol, found.start, found.flags), (name, start, 0))

    def test_return_address_belongs_to_the_call(self):
        binary = build()
        start, size = functions(binary)["hidden"]
        self.assertEqual(own_names(binary, [start + size], "-f", naming.RETURN_ADDRESS), ["hidden"])
        self.assertEqual(own_names(binary, [start], "-f", naming.RETURN_ADDRESS | naming.SIGNAL),
                         ["hidden"])

    def test_alias_that_callers_write(self):
        binary = build()
        self.assertEqual(own_names(binary, [functions(binary)["fetch"].start]), ["fetch"])

    def test_current_version_wins_and_has_no_suffix(self):
        folder = harness.scratch()
        (folder / "a.c").write_text('int work(void) { return 1; }\n'
                                    '__asm__(".symver work, old_longer_name@V1");\n'
                                    '__asm__(".symver work, fresh@@V2");\n')
        (folder / "map").write_text("V1 { global: old_longer_name; local: *; };\n"
                                    "V2 { global: fresh; } V1;\n")
        library = harness.compile_program(folder / "a.so", "-shared", "-fPIC", folder / "a.c",
                                          f"-Wl,--version-script={folder}/map")
        start = functions(library)["work"].start
        for binary in library, changed(library, "--strip-all"):
            self.assertEqual(own_names(binary, [start]), ["fresh"])

    @harness.only_with("zydis")
    def test_hand_written_code(self):
        binary = build()
        need_x86(binary)
        at = {name: symbol.start for name, symbol in functions(binary).items()}
        self.assertEqual(own_names(binary, [at["bare"] + 3, at["described_loop"] + 2, at["wide"],
                                            at["within"] + 1, at["within"] + 2]),
                         ["bare", "described", "wide", "within", "wide"])

    @harness.only_with("zydis")
    def test_stripped_code_never_takes_a_neighbours_name(self):
        for style in "gnu", "sysv":
            library = build("-shared", "-fPIC", f"-Wl,--hash-style={style}")
            need_x86(library)
            symbols = functions(library)
            hidden = symbols["hidden"].start
            for option in "--strip-all", "--strip-sections", "--discard-all":
                with self.subTest(style=style, option=option):
                    found = ask(changed(library, option),
                                [hidden + 5, symbols["main"].start + 1, symbols["bare"].start + 1])
                    self.assertEqual(found[0], [(f"plain+{hidden:#x}", "", 0, naming.SYNTHETIC,
                                                 hidden)])
                    self.assertEqual([names[0].symbol for names in found[1:]], ["main", "bare"])

    @harness.only_with("zydis")
    def test_without_tables_the_code_gives_the_start(self):
        library = build("-shared", "-fPIC", "-fno-asynchronous-unwind-tables")
        start = functions(library)["hidden"].start
        stripped = changed(library, "--strip-all")
        for options in [], ["-F", start], ["-F", start + 4]:
            self.assertEqual(own_names(stripped, [start + 5], *options), [f"plain+{start:#x}"])

    def test_minidebuginfo(self):
        harness.need("xz")
        harness.need_build_with("lzma")
        binary = build()
        inner = changed(binary, "--only-keep-debug")
        harness.run("xz", "-0", inner)
        packed = changed(changed(binary, "--strip-all"), f"--add-section=.gnu_debugdata={inner}.xz")
        self.assertEqual(own_names(packed, [functions(binary)["hidden"].start + 1]), ["hidden"])

    def test_binary_gone_but_debug_file_present(self):
        for flags in ([], ["-no-pie"], ["-fuse-ld=lld"], ["-Wl,-z,max-page-size=0x10000"]):
            binary = build("-g", "-Wl,--build-id", *flags)
            start = functions(binary)["hidden"].start
            offset = next(start - int(vaddr, 16) + int(offset, 16) for offset, vaddr in re.findall(
                r"LOAD +(\w+) (\w+) .* R E", harness.run("readelf", "-lW", binary).stdout))
            identity = harness.build_id(binary)
            for tool in filter(shutil.which, ["objcopy", "llvm-objcopy"]):
                with self.subTest(flags=flags, tool=tool):
                    root = harness.scratch()
                    debug = root / ".build-id" / identity[:2] / f"{identity[2:]}.debug"
                    debug.parent.mkdir(parents=True)
                    harness.run(tool, "--only-keep-debug", binary, debug)
                    (found,), = ask(root / "gone", [offset + 1], "-f", naming.FILE_OFFSET,
                                    "-b", identity, "-d", root)
                    self.assertEqual((found.symbol, found.start), ("hidden", offset))

    def test_arm_mode_bits_and_mapping_symbols(self):
        for compiler, flags in [("arm-linux-gnueabihf-gcc", ["-mthumb"]),
                                ("arm-linux-gnueabihf-gcc", ["-marm"]),
                                ("aarch64-linux-gnu-gcc", [])]:
            binary = build(*flags, compiler=compiler)
            start, size = functions(binary)["hidden"]
            start &= ~1
            found = ask(binary, range(start, start + size, 2))
            self.assertEqual({(names[0].symbol, names[0].start) for names in found},
                             {("hidden", start)})

    def test_a_merged_arm_entry_is_split(self):
        source = harness.scratch() / "twins.c"
        source.write_text("int shown(int a) { return a + 1; }\n"
                          "__attribute__((used)) static int hidden(int a) { return a * a + a; }\n")
        library = harness.compile_program(
            source.with_suffix(".so"), "-shared", "-O1", "-marm", "-funwind-tables",
            "-fno-toplevel-reorder", source, compiler="arm-linux-gnueabihf-gcc")
        start = functions(library)["hidden"].start
        stripped = changed(library, "--strip-all")
        for options in [], ["-F", start]:
            self.assertEqual(own_names(stripped, [start + 4], *options), [f"plain+{start:#x}"])

    def test_damaged_tables_do_no_harm(self):
        binary = build("-shared", "-fPIC")
        original = binary.read_bytes()
        section_headers, = struct.unpack_from("<Q", original, 0x28)
        generator = random.Random(1)
        addresses = range(0x1000, 0x1400, 7)
        copy = harness.scratch() / "damaged"
        for _ in range(60):
            data = bytearray(original)
            for _ in range(30):
                low, high = generator.choice([(64, 0x800), (section_headers - 0x1000, len(data))])
                data[generator.randrange(low, high)] = generator.choice([0, 1, 64, 255])
            copy.write_bytes(data)
            self.assertEqual(naming.drive(copy, addresses).stdout.count("\n\n"), len(addresses))


class Stubs(unittest.TestCase):
    def check(self, binary, objdump="objdump", named=None):
        """Each instruction of a stub, up to its jump, has the name that objdump gives the stub."""
        harness.need(objdump)
        text = harness.run(objdump, "-d", "--no-show-raw-insn", binary).stdout
        expected = {}
        for name, body in re.findall(r"^\w+ <(\w+@plt)>:\n((?:.+\n)+)", text, re.M):
            for address, instruction in re.findall(r"^ *(\w+):\s+(.*)", body, re.M):
                if not re.match(r"bx\s+pc|b\.n|nop", instruction):
                    expected[int(address, 16)] = name
                if re.search(r"jmp\w*\s+\*|^br\s|^ldr\s+pc", instruction):
                    break
        self.assertLessEqual({"puts@plt", "rand@plt"}, set(expected.values()))
        if named:
            expected.pop(next((key for key, name in expected.items() if "cxa" in name), 0), None)
        self.assertEqual(dict(zip(expected, own_names(named or binary, list(expected)))), expected)

    def test_each_linker(self):
        for flags in ([], ["-no-pie"], ["-Wl,-z,now"], ["-fuse-ld=gold"], ["-fuse-ld=lld"]):
            with self.subTest(flags=flags):
                self.check(build(*flags))

    def test_landing_pads(self):
        need_x86(build())
        self.check(build("-fcf-protection", "-Wl,-z,ibtplt"))
        self.check(build("-fcf-protection", "-fuse-ld=lld", "-Wl,-z,force-ibt"))

    def test_no_section_headers(self):
        for flags in [], ["-fuse-ld=lld"]:
            self.check(build(*flags), named=changed(build(*flags), "--strip-sections"))

    def test_lazy_tail(self):
        binary = build()
        need_x86(binary)
        start = int(re.search(r"^(\w+) <puts@plt>", harness.run("objdump", "-d", binary).stdout,
                              re.M)[1], 16)
        self.assertEqual(own_names(binary, [start + 6, start + 11]), ["puts@plt"] * 2)

    def test_lazy_tails_beside_landing_pads(self):
        need_x86(build())
        for flags in ["-Wl,-z,ibtplt"], ["-fuse-ld=lld", "-Wl,-z,force-ibt"]:
            binary = build("-fcf-protection", *flags)
            relocations = re.findall(r"JUMP_SLOT +\w+ (\w+)",
                                     harness.run("readelf", "-rW", binary).stdout)
            pushes = re.findall(r"^ *(\w+):.*push +\$(\w+)",
                                harness.run("objdump", "-d", "-j", ".plt", binary).stdout, re.M)
            self.assertGreater(len(pushes), 1)
            self.assertEqual(own_names(binary, [int(address, 16) for address, _ in pushes]),
                             [relocations[int(index, 16)] + "@plt" for _, index in pushes])

    def test_ifunc_in_a_static_program(self):
        binary = build("-static", "-fno-builtin")
        need_x86(binary)
        text = harness.run("objdump", "-d", "--disassemble=main", binary).stdout
        first_call = int(re.search(r"call +(\w+)", text)[1], 16)
        self.assertEqual(own_names(binary, [first_call]), ["strlen@plt"])

    def test_arm(self):
        for prefix, flags in [("arm-linux-gnueabihf-", []),
                              ("arm-linux-gnueabihf-", ["-Wl,--long-plt"]),
                              ("aarch64-linux-gnu-", []),
                              ("aarch64-linux-gnu-", ["-no-pie", "-Wl,-z,force-bti,-z,pac-plt"])]:
            with self.subTest(prefix=prefix, flags=flags):
                self.check(build(*flags, compiler=prefix + "gcc"), prefix + "objdump")
