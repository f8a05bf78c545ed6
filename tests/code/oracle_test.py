# SPDX-License-Identifier: MIT
"""The rules read from instructions, against the compiler's CFI at every instruction."""
import re
import unittest

import harness

ORACLE = harness.BUILD / "tests" / "code" / "oracle"
# Some of the project's own sources, as a sample of ordinary C with many switches.
SOURCES = [harness.SOURCE / name for name in (
    "testdata/programs/plain.c", "libunwcore/walk/expr.c", "libunwcore/code/search.c",
    "libunwcore/code/machine.c", "tests/code/grow.c")]
HIDDEN = r"\.eh_frame|\.eh_frame_hdr|\.debug_frame|\.symtab|\.ARM\.exidx"


def blank_tables(library):
    """A copy of a library whose unwind tables and symbol table are all zeros."""
    data = bytearray(library.read_bytes())
    sections = harness.run("readelf", "-SW", library).stdout
    for offset, size in re.findall(rf"\] (?:{HIDDEN}) +\S+ +\S+ (\S+) (\S+)", sections):
        data[int(offset, 16):int(offset, 16) + int(size, 16)] = bytes(int(size, 16))
    bare = library.with_suffix(".bare")
    bare.write_bytes(data)
    return bare


def instructions(objdump, library):
    """Lines with the code pointer of each instruction."""
    listing = harness.run(objdump, "-d", "-j", ".text", library).stdout
    return "".join(
        f"{int(address, 16) | ('littlearm' in listing and len(first) == 4):x}\n"
        for address, first in re.findall(r"^ *(\w+):\t(\w+)[ \w]*\t[a-z]", listing, re.M))


class Oracle(unittest.TestCase):
    def compare(self, prefix, compiler, *flags):
        harness.need(prefix + compiler, prefix + "objdump", "readelf")
        library = harness.compile_program(
            harness.scratch() / "library.so", *SOURCES, *flags, "-shared", "-fPIC", "-g1",
            "-D_GNU_SOURCE", "-Wl,--build-id=none", f"-I{harness.SOURCE}",
            f"-I{harness.SOURCE}/libunwcore", "-idirafter", "/usr/include",
            compiler=prefix + compiler)
        report = harness.run(ORACLE, library, blank_tables(library), 1, "list",
                             input=instructions(prefix + "objdump", library)).stdout
        counts = {name: int(count) for name, count in re.findall(r"(\S+)=(\d+)", report)}
        total = sum(counts.values())
        self.assertGreater(counts["agree"], 1500, report)
        self.assertEqual(counts["differ"] + counts["loses-register"], 0, report)
        self.assertEqual(counts["fixed-size"], 0, report)
        self.assertLessEqual(counts["none"] + counts["unsure-differ"], total // 500, report)

    def test_gcc(self):
        self.compare("", "gcc", "-O2", "-fstack-protector-strong")

    def test_thumb(self):
        self.compare("arm-linux-gnueabihf-", "gcc", "-O2", "-mthumb")

    def test_arm(self):
        self.compare("arm-linux-gnueabihf-", "gcc", "-Os", "-marm")

    def test_aarch64(self):
        self.compare("aarch64-linux-gnu-", "gcc", "-O2", "-fomit-frame-pointer")
