# SPDX-License-Identifier: MIT
"""Inline frames and lines, against llvm-symbolizer; and what happens when things go wrong."""
import functools
import os
import random
import re
import shutil
import unittest

import builder
import harness
import naming
from naming import INLINE, LINES, MANGLED, ask, code_addresses, functions

PLAIN = naming.PROGRAMS / "plain.c"
SCOPES = naming.PROGRAMS / "scopes.cpp"
EVERYTHING = ("-n", INLINE | LINES)


@functools.cache
def build(*flags, compiler="gcc"):
    harness.need("g++")
    if "-fuse-ld=lld" in flags:
        harness.need("ld.lld")
    return harness.compile_program(harness.scratch() / "program", "-O2", "-g", "-Wl,--build-id",
                                   *flags, PLAIN, SCOPES, compiler=compiler)


def copied(binary, *options, name="program", tool="objcopy"):
    harness.need(tool)
    copy = harness.scratch() / name
    harness.run(tool, *options, binary, copy)
    return copy


def split(binary):
    """A stripped copy, with its debug file beside it."""
    debug = copied(binary, "--only-keep-debug", "--compress-debug-sections", name="program.debug")
    stripped = debug.with_name("program")
    harness.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", binary, stripped)
    return stripped


def inlined_names(binary):
    return {name.symbol for names in ask(binary, code_addresses(binary), "-n", INLINE)
            for name in names[:-1]}


def comparable(frames):
    """Without the last name, which is one of several aliases, and without files for line 0."""
    return [(name if depth < len(frames) - 1 else "", os.path.normpath(file) if line else "", line)
            for depth, (name, file, line, *_) in enumerate(frames)]


class AgainstLLVM(unittest.TestCase):
    def check(self, binary, truth=None, options=()):
        truth = truth or binary
        addresses = [address for name, (start, size) in functions(truth).items()
                     if re.search("main|hidden|fetch|geometry|roll", name)
                     for address in range(start & ~1, (start & ~1) + size)]
        expected = naming.by_llvm(truth, addresses)
        self.assertGreater(max(map(len, expected)), 2)
        found = ask(binary, addresses, "-n", INLINE | LINES | MANGLED, *options)
        for address, ours, theirs in zip(addresses, found, expected):
            self.assertEqual(comparable(ours), comparable(theirs), hex(address))
            self.assertEqual([name.flags for name in ours],
                             [naming.INLINED] * (len(ours) - 1) + [0])

    def test_gcc(self):
        for flags in ([], ["-gdwarf-4"], ["-gdwarf-2"], ["-flto"], ["-g1"],
                      ["-fdebug-types-section"]):
            with self.subTest(flags=flags):
                self.check(build(*flags))

    def test_clang(self):
        for flags in ([], ["-gdwarf-4", "-gdwarf-aranges"], ["-flto", "-fuse-ld=lld"],
                      ["-gline-tables-only", "-ffunction-sections"]):
            with self.subTest(flags=flags):
                self.check(build(*flags, compiler="clang"))

    def test_an_empty_range_that_looks_like_the_end_of_its_list(self):
        """LLVM takes it for the end, so it reads the same code in DWARF 5."""
        old, new = (harness.compile_program(harness.scratch() / "library", "-shared", "-O2", "-g",
                                            version, "-gno-variable-location-views",
                                            naming.PROGRAMS / "empty_range.c")
                    for version in ("-gdwarf-4", "-gdwarf-5"))
        self.check(old, new)

    def test_inline_names_in_64_bit_dwarf(self):
        binary = build("-gdwarf64", compiler="clang")
        addresses = list(code_addresses(binary))
        expected = [[frame[0] for frame in frames[:-1]]
                    for frames in naming.by_llvm(binary, addresses)]
        self.assertGreater(max(map(len, expected)), 1)
        self.assertEqual([[name.symbol for name in names[:-1]]
                          for names in ask(binary, addresses, "-n", INLINE | MANGLED)], expected)

    def test_lines_in_64_bit_dwarf(self):
        self.check(build("-gdwarf64", compiler="clang"))

    def test_arm(self):
        self.check(harness.compile_program(harness.scratch() / "arm", "-O2", "-g", "-mthumb", PLAIN,
                                           compiler="arm-linux-gnueabihf-gcc"))

    def test_compressed_sections(self):
        for method in "zlib", "zlib-gnu", "zstd":
            if method == "zstd" and ("zstd" not in harness.run("objcopy", "--help").stdout or
                                     not harness.is_built_with("zstd")):
                continue
            with self.subTest(method=method):
                self.check(copied(build(), f"--compress-debug-sections={method}"), build())

    def test_a_compressed_section_that_is_large_enough_to_be_mapped(self):
        section = harness.scratch() / "abbrev"
        copied(build(), f"--dump-section=.debug_abbrev={section}")
        section.write_bytes(section.read_bytes() + random.Random(1).randbytes(8 << 20)
                            + bytes(1 << 20))
        padded = copied(build(), f"--update-section=.debug_abbrev={section}")
        packed = copied(padded, "--compress-debug-sections=zlib")
        self.assertLess(packed.stat().st_size, padded.stat().st_size - (1 << 19))
        self.check(packed, build())

    def test_absent_and_partial_aranges(self):
        self.check(copied(build(), "--remove-section=.debug_aranges"), build())
        part = harness.compile_program(harness.scratch() / "part.o", "-c", "-O2", "-g", SCOPES,
                                       compiler="clang")
        self.check(harness.compile_program(part.with_name("mixed"), "-O2", "-g", PLAIN, part))

    def test_a_length_in_aranges_is_not_taken_for_an_address(self):
        source = harness.scratch() / "long.c"
        source.write_text('void lengthy(void) { __asm__(".skip 0x1040"); }\nvoid brief(void) {}\n')
        self.check(harness.compile_program(source.with_suffix(""), "-O2", "-g",
                                           "-ffunction-sections", PLAIN, source))

    def test_discarded_code_is_ignored(self):
        flags = ("-ffunction-sections", "-Wl,--gc-sections")
        bulky = build("-DBULKY", *flags)
        self.assertNotIn("discarded", functions(bulky))
        self.assertEqual(code_addresses(bulky), code_addresses(build(*flags)))
        self.assertEqual(ask(bulky, code_addresses(bulky), *EVERYTHING),
                         ask(build(*flags), code_addresses(bulky), *EVERYTHING))

    def test_split_debug_file(self):
        self.check(split(build()), build())

    def test_dwz(self):
        harness.need("dwz")
        first, second = copied(build()), copied(build("-DBULKY"))
        shared = first.with_name("shared.debug")
        harness.run("dwz", "-m", shared, "-M", shared.name, first, second)
        self.assertTrue(shared.exists())
        self.check(first, build())
        self.assertEqual(inlined_names(first), inlined_names(build()))
        shared.unlink()
        done = naming.drive(first, [functions(first)["hidden"].start], *EVERYTHING)
        self.assertIn("hidden\t", done.stdout)
        self.assertIn("dwz", done.stderr)

    def test_a_dwz_file_with_only_strings(self):
        harness.need("dwz", "readelf")
        folder = harness.scratch()
        for name in "hidden", "other":
            (folder / f"{name}.c").write_text(
                'static inline void shared_name(void) { __asm__ volatile("nop"); }\n'
                "static inline void shared_caller(void) { shared_name(); }\n"
                f"void {name}(void) {{ shared_caller(); }}\n")
            harness.compile_program(folder / name, "-O2", "-g", "-shared", "-nostdlib",
                                    folder / f"{name}.c")
        binary, shared = folder / "hidden", folder / "shared.debug"
        whole, first, second = copied(binary), copied(binary), copied(folder / "other")
        harness.run("dwz", "-m", shared, "-M", shared.name, binary, folder / "other")
        self.assertNotIn(".debug_info", harness.run("readelf", "-SW", shared).stdout)
        self.check(binary, whole)
        self.assertEqual(inlined_names(binary), {"shared_name", "shared_caller"})
        self.assertNotIn("dwz", naming.drive(binary, code_addresses(binary), *EVERYTHING).stderr)
        harness.run("dwz", "--dwarf-5", "-m", shared, first, second)
        self.assertIn("--dwarf-5 is not supported",
                      naming.drive(first, code_addresses(first), *EVERYTHING).stderr)

    def test_rust(self):
        harness.need_build_with("libiberty")
        rustc = shutil.which("rustc")
        if not rustc or harness.run(rustc, "-V", status=None, env=os.environ).returncode:
            self.skipTest("rustc is not installed")
        for flags in [], ["-Csymbol-mangling-version=v0"]:
            part = harness.scratch() / "nested.o"
            harness.run(rustc, "-O", "-g", "--crate-type=lib", "--emit=obj", "-Cpanic=abort",
                        *flags, "-o", part, naming.PROGRAMS / "nested.rs", env=os.environ)
            library = harness.compile_program(part.with_suffix(".so"), "-shared", part)
            self.check(library)
            found = ask(library, code_addresses(library), "-n", INLINE)
            self.assertIn("nested::cart::roll", {names[-1].symbol for names in found})
            self.assertTrue(inlined_names(library) & {"nested::Wheel<u32>::turn",
                                                      "<nested::Wheel<u32>>::turn"})


class Names(unittest.TestCase):
    def test_inlined_functions_are_qualified(self):
        for compiler, flags in ("gcc", []), ("gcc", ["-flto"]), ("clang", []):
            with self.subTest(compiler=compiler, flags=flags):
                found = inlined_names(build(*flags, compiler=compiler))
                self.assertLessEqual({"inner", "outer", "geometry::Box<int>::area",
                                      "geometry::(anonymous namespace)::Counter::bump",
                                      "geometry::helper"}, found)
                self.assertRegex("\n".join(found), r"geometry::measure\b.*::operator\(\)")

    def test_dwarf_names_a_function_that_has_no_symbol(self):
        binary = copied(build(), "--strip-symbol=hidden")
        start = functions(build())["hidden"].start
        self.assertEqual(ask(binary, [start + 1]), [[("hidden", "", 0, 0, start)]])

    def test_a_relative_compile_directory_is_joined_once(self):
        folder = harness.scratch()
        (folder / "headers").mkdir()
        (folder / "headers/guest.h").write_text("static inline void guest(void) { sink++; }\n")
        (folder / "host.c").write_text('volatile int sink;\n#include "headers/guest.h"\n'
                                       "void host(void) { guest(); }\n")
        for version in 4, 5:
            harness.run("gcc", "-O2", f"-gdwarf-{version}", f"-fdebug-prefix-map={folder}=./build",
                        "-shared", "-nostdlib", "-fvisibility=hidden", "host.c", cwd=folder)
            names, = ask(folder / "a.out", code_addresses(folder / "a.out")[:1], *EVERYTHING)
            self.assertEqual([name.file for name in names],
                             ["./build/headers/guest.h", "./build/host.c"])

    def test_without_inline_frames_the_line_is_the_hosts(self):
        addresses = code_addresses(build())
        self.assertEqual(ask(build(), addresses, "-n", LINES),
                         [names[-1:] for names in ask(build(), addresses, *EVERYTHING)])

    def test_each_copy_of_a_binary_follows_its_own_debug_link(self):
        with_debug_file = split(build())
        alone = shutil.copy(with_debug_file, harness.scratch())
        start = functions(build())["hidden"].start
        self.assertEqual(naming.own_names(with_debug_file, [start], "-c", alone), ["hidden"])
        self.assertEqual(naming.own_names(alone, [start], "-c", with_debug_file),
                         [f"program+{start:#x}"])

    def test_order_and_batching_do_not_matter(self):
        binary = build("-flto")
        addresses = list(range(min(code_addresses(binary)) - 64, max(code_addresses(binary)) + 64))
        expected = dict(zip(addresses, ask(binary, addresses, *EVERYTHING)))
        random.Random(1).shuffle(addresses)
        self.assertEqual(dict(zip(addresses, ask(binary, addresses, "-s", 3, *EVERYTHING))),
                         expected)


class Resources(unittest.TestCase):
    def charged_and_used(self, binary, addresses):
        if builder.SANITIZED:
            self.skipTest("a sanitizer has its own heap")
        return map(int, naming.drive(binary, addresses, "-m", "-s", 64, *EVERYTHING).stderr.split())

    def test_only_the_units_asked_for_are_read(self):
        """What keeps a large program quick: its size must not matter."""
        folder = harness.scratch()
        (folder / "types.c").write_text("".join(f"struct s{i} {{ int a{i}, b{i}, c{i}; }};\n"
                                                for i in range(4000)))
        part = harness.compile_program(folder / "types.o", "-c", "-g", folder / "types.c",
                                       "-fno-eliminate-unused-debug-types")
        binary = harness.compile_program(folder / "large", "-O2", "-g", *[part] * 60, PLAIN)
        self.assertLessEqual({"inner", "outer"}, inlined_names(binary))
        charged, used = self.charged_and_used(binary, code_addresses(binary))
        self.assertLess(max(charged, used), binary.stat().st_size / 8)

    def test_the_charge_covers_what_is_used(self):
        addresses = code_addresses(naming.DRIVER, step=31)
        charged, used = self.charged_and_used(naming.DRIVER, addresses)
        self.assertGreater(charged + (256 << 10), used * 0.8)
        self.assertLess(charged, used * 2 + (256 << 10))

    def test_each_allocation_may_fail(self):
        plt = range(0x1020, 0x1080, 8)
        for binary in build(), split(build()):
            done = naming.drive(binary, [*plt, *code_addresses(build(), 5)], "-w", *EVERYTHING)
            self.assertGreater(done.stderr.count(": -1\n"), 20)

    def test_libdw_may_run_out_of_memory(self):
        if builder.SANITIZED:
            self.skipTest("a sanitizer needs its address space")
        addresses = code_addresses(naming.DRIVER, step=997)[:100]
        done = naming.drive(naming.DRIVER, addresses, "-r", *EVERYTHING)
        # How often it fails depends on the flags that the driver was built with.
        self.assertGreater(done.stderr.count(": -1\n"), 0)
        self.assertEqual(done.stdout, naming.drive(naming.DRIVER, addresses, *EVERYTHING).stdout)

    def test_memory_may_run_out_on_the_way_to_a_far_unit(self):
        if builder.SANITIZED:
            self.skipTest("a sanitizer needs its address space")
        binary = harness.compile_program(harness.scratch() / "far", "-shared", "-nostdlib",
                                         naming.PROGRAMS / "far_unit.S")
        names, = ask(binary, code_addresses(binary)[:1], "-r", "-n", INLINE)
        self.assertEqual([name.symbol for name in names], ["guest", "host"])

    def test_corrupt_dwarf_costs_no_symbol(self):
        generator = random.Random(2)
        copy = harness.scratch() / "program"
        for binary in build(), build(compiler="clang"):
            addresses = code_addresses(binary, 3)
            expected = naming.own_names(binary, addresses)
            sections = [(int(offset, 16), int(size, 16)) for offset, size in re.findall(
                r"\.debug_\w+ +PROGBITS +\w+ (\w+) (\w+)",
                harness.run("readelf", "-SW", binary).stdout)]
            for _ in range(60):
                data = bytearray(binary.read_bytes())
                offset, size = generator.choice(sections)
                for _ in range(generator.choice([1, 4, 40])):
                    data[offset + generator.randrange(size)] = generator.choice([0, 1, 40, 255])
                copy.write_bytes(data)
                lines = naming.drive(copy, addresses, *EVERYTHING).stdout.split("\n")
                hosts = [lines[i - 1].split("\t")[0] for i in range(1, len(lines) - 1)
                         if not lines[i]]
                self.assertEqual(hosts, expected)
