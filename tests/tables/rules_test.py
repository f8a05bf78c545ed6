# SPDX-License-Identifier: MIT
"""Compiled rules against readelf's reading of the same CFI, in a shuffled order, and libdw's."""
import pathlib
import random
import re
import struct
import unittest

import emulated_fixtures
import harness

SAVED = re.compile(r"rbx|rbp|r1[2-5]|x19|x2[0-9]")


def readelf_rows(path):
    """(address, function start, columns) for each row of an FDE that the linker kept."""
    harness.need("readelf")
    start = end = 0
    text = harness.run("readelf", "-wNF", path).stdout
    for line in re.sub(r" \(\w+\)", "", text).splitlines():
        words = line.split()
        if match := re.search(r"FDE .*pc=(\w+)\.\.(\w+)", line):
            start, end = (int(group, 16) for group in match.groups())
        elif "CIE" in words or "ZERO" in words:
            start = 0
        elif words[:1] == ["LOC"]:
            names = words[1:]
        elif start and words and re.fullmatch("[0-9a-f]{8,}", words[0]):
            if int(words[0], 16) < end:
                yield int(words[0], 16), start, dict(zip(names, words[1:]))


class Rules(unittest.TestCase):
    def compare(self, path, reference=None, least=3):
        rows = list({row[0]: row for row in readelf_rows(reference or path)}.values())
        self.assertGreaterEqual(len(rows), least)
        random.Random(1).shuffle(rows)
        printed = harness.run(harness.BUILD / "tests/tables/print_rules", path,
                              input="".join(f"{row[0]:x}\n" for row in rows)).stdout
        for (address, start, columns), line in zip(rows, printed.split("\n")):
            found = dict(word.split("=") for word in line.split())
            expected = {name: value for name, value in columns.items()
                        if (name == "ra" or SAVED.fullmatch(name)) and value.startswith("c")}
            expected.update(start=f"{start:x}", CFA=columns["CFA"])
            self.assertEqual({name: found.get(name) for name in expected}, expected,
                             f"at {address:#x}")

    def library(self, path):
        if not pathlib.Path(path).exists():
            self.skipTest(f"no {path}")
        self.compare(path, least=10000)

    def build(self, *flags):
        harness.need_x86_64()
        folder = harness.scratch()
        # Once discarded, this function's FDE starts at 0 and covers the real ones.
        (folder / "p.c").write_text("""
            void unused(void) { __asm__ volatile(".skip 65536, 0x90"); }
            __attribute__((noinline)) int inner(int n) { volatile int a[40]; return a[n] = n; }
            int main(int n, char **v) { (void)v; return inner(n) + inner(n + 1); }""")
        return harness.compile_program(folder / "p", folder / "p.c", "-O1", *flags)

    def test_x86_64_libc(self):
        self.library("/lib/x86_64-linux-gnu/libc.so.6")

    def test_aarch64_libc(self):
        self.library("/usr/aarch64-linux-gnu/lib/libc.so.6")

    def test_no_header(self):
        self.compare(self.build("-Wl,--no-eh-frame-hdr"))

    def test_no_section_headers(self):
        program = self.build()
        image = bytearray(program.read_bytes())
        struct.pack_into("<Q", image, 0x28, 0)
        struct.pack_into("<HH", image, 0x3c, 0, 0)
        program.with_name("bare").write_bytes(image)
        self.compare(program.with_name("bare"), reference=program)

    def test_debug_frame_with_discarded_functions(self):
        for compression in "none", "zlib", "zlib-gnu":
            with self.subTest(compression):
                self.compare(self.build("-g", "-fno-asynchronous-unwind-tables",
                                        "-ffunction-sections", "-Wl,--gc-sections",
                                        f"-Wl,--compress-debug-sections={compression}"))


class Libdw(unittest.TestCase):
    def compare(self, path, least):
        if not pathlib.Path(path).exists():
            self.skipTest(f"no {path}")
        rows = harness.run(harness.BUILD / "tests/tables/compare_rows", path).stdout
        self.assertGreaterEqual(int(rows), least)

    def test_libraries(self):
        for folder in "/lib/x86_64-linux-gnu", "/usr/aarch64-linux-gnu/lib":
            for name in "libc.so.6", "libstdc++.so.6", "libgcc_s.so.1":
                with self.subTest(f"{folder}/{name}"):
                    self.compare(f"{folder}/{name}", 200)

    def test_arm_programs(self):
        for name in "thumb-debug-frame", "a64-pac", "a64-clang":
            with self.subTest(name):
                self.compare(emulated_fixtures.folder() / name, 20)
