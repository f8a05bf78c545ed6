# SPDX-License-Identifier: MIT
"""Real crashes on alternate and switched stacks, against the chains that the program noted."""
import unittest

import harness

SCENES = 38
UNKNOWN_CALL_SITE = 1
# Above the truth: main's two callers in the C library, and _start.
START_FRAMES = 3


def addresses(line, mode_bits):
    return [address if address == UNKNOWN_CALL_SITE else address & ~mode_bits
            for address in (int(word, 16) for word in line.split())]


class Crashes(unittest.TestCase):
    def check(self, compiler, *flags, emulator=(), mode_bits=0):
        harness.need(*emulator)
        program = harness.compile_program(
            harness.scratch() / "crashes", "-static", "-D_GNU_SOURCE", *flags,
            "-I", harness.SOURCE / "libunwcore", harness.SOURCE / "tests/walk/crashes.c",
            compiler=compiler)
        snapshots = harness.run(*emulator, program, text=False).stdout
        lines = harness.run(harness.BUILD / "tests/walk/unwind_snapshots", program,
                            input=snapshots, text=False).stdout.decode().splitlines()
        self.assertEqual(len(lines), 3 * SCENES)
        for head, truth, found in zip(lines[::3], lines[1::3], lines[2::3]):
            with self.subTest(head):
                self.compare(*head.split(), addresses(truth, mode_bits),
                             addresses(found, mode_bits))

    def compare(self, fault, place, way, end, truth, found):
        count = len(truth) + (START_FRAMES if way == "switch" else 0)
        interrupted = 0 if place == "leaf" else 4
        if fault == "overflow":
            self.assertGreater(count, 4000)
            # The innermost call may have faulted before it could note its caller.
            if len(found) > count:
                truth.insert(interrupted + 1, truth[interrupted + 1])
                count += 1
        wrong = [(index, hex(true), hex(ip)) for index, (true, ip) in enumerate(zip(truth, found))
                 if true not in (ip, UNKNOWN_CALL_SITE)]
        self.assertEqual((wrong[:3], len(found), end), ([], count, "complete"))

    @harness.only_on_x86_64
    def test_x86_64(self):
        self.check("gcc", "-O2")
        self.check("clang", "-O0")

    @harness.only_with("zydis")
    @harness.only_on_x86_64
    def test_x86_64_without_tables(self):
        self.check("gcc", "-O2", "-fno-asynchronous-unwind-tables")

    def test_aarch64(self):
        self.check("aarch64-linux-gnu-gcc", "-O2", emulator=["qemu-aarch64"])

    def test_arm(self):
        self.check("arm-linux-gnueabihf-gcc", "-O2", "-funwind-tables", emulator=["qemu-arm"],
                   mode_bits=1)

    def test_i386(self):
        self.check("i686-linux-gnu-gcc", "-O2", emulator=["qemu-i386"])

    def test_riscv64(self):
        self.check("riscv64-linux-gnu-gcc", "-O2", "-fasynchronous-unwind-tables",
                   emulator=["qemu-riscv64"])
