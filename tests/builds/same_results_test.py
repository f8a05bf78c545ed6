# SPDX-License-Identifier: MIT
"""The 32-bit and musl builds of `./dev portable` against the ordinary one, byte for byte."""
import os
import struct
import sys
import unittest

import builder
import emulated_fixtures
import harness
import truth

sys.path.insert(0, str(harness.SOURCE / "bench"))
import compare  # noqa: E402

I386 = harness.BUILD / "i386" / "unwcore"
MUSL = harness.BUILD / "musl" / "unwcore"
DEMO = harness.SOURCE / "testdata" / "samples.bin"
# Only an x86_64 build has libunwind to verify with.
COMMANDS = [command for command in compare.COMMANDS if command != "verify"]
BRIEFLY = ["replay --format jsonl --lines -j 2"]
PID, CODE = 5000000, 0x7f1234567000


def jit_recording():
    """Returns its arguments. Addresses, times and the sum of the periods need 64 bits."""
    root, made = harness.scratch(), builder.Recording(builder.Event(builder.DWARF, period=2**33))
    (root / "tmp").mkdir()
    (root / f"tmp/perf-{PID}.map").write_text(
        "".join(f"{CODE + (n << 32):x} 100 function{n}\n" for n in range(8)))
    records = [made.mmap(1, CODE, 2**36, "//anon", PID)]
    records += [made.sample(2**40 + n, CODE + (n % 8 << 32), PID, stack=bytes(8),
                            regs={builder.X86_IP: CODE + (n % 8 << 32), builder.X86_SP: 2**46})
                for n in range(100)]
    return ["--sysroot", root, builder.save(made.file(records))]


class Comparison:
    def check(self, commands, *arguments):
        for command in commands:
            with self.subTest(command, recording=str(arguments[-1])):
                words = [*command.split(), *map(str, arguments)]
                expected = compare.outcome(harness.UNWCORE, words)
                self.assertEqual(expected["status"], 0)
                self.assertEqual(compare.outcome(self.other, words), expected)

    def test_arm(self):
        for path in sorted(emulated_fixtures.folder().glob("*.data")):
            is_thorough = path.name in ("thumb.none.data", "a64-pac.none.data")
            self.check(COMMANDS if is_thorough else BRIEFLY, "--sysroot", path.parent, path)

    def test_jit(self):
        self.check(COMMANDS, *jit_recording())


class Musl(Comparison, unittest.TestCase):
    other = MUSL

    def test_a_system_error_has_its_text(self):
        file = builder.save(b"")
        done = harness.run(MUSL, "stats", "--cache-dir", file / "cache", DEMO, status=None)
        self.assertIn("Not a directory", done.stderr)


class I386Host(Comparison, unittest.TestCase):
    other = I386

    def test_the_demo(self):
        self.check(COMMANDS, DEMO)

    def test_precise_samples_and_cut_dumps(self):
        program = truth.build("mixed.cpp", "-O2", "-g", compiler="g++")
        run = truth.step(program, 20, cases=["after", "late40"], steps=9000, dump_size=256)
        for case in "after", "late40":
            self.check(COMMANDS, "--buildid-dir", run.prefix.parent / "buildid",
                       run.recording(case))

    def test_a_recording_past_4_gib_that_is_dated_after_2038(self):
        made = builder.Recording(builder.Event(builder.PLAIN))
        data = bytearray(made.file([made.sample(n) for n in range(1, 9)]))
        start, size = struct.unpack_from("<2Q", data, 40)
        features = sum(bin(word).count("1") for word in struct.unpack_from("<4Q", data, 72))
        hole = 5 << 30
        # The offsets of the records, and of the features that follow them.
        for at in 40, *range(start + size, start + size + 16 * features, 16):
            struct.pack_into("<Q", data, at, struct.unpack_from("<Q", data, at)[0] + hole)
        path = builder.save(data[:start])
        with open(path, "r+b") as file:
            file.seek(start + hole)
            file.write(data[start:])
        os.utime(path, (2**32, 2**32))
        self.assertEqual(len(harness.replay(path)), 8)
        self.check([*BRIEFLY, "stats --json"], path)

    def test_each_reads_the_rules_and_names_that_the_other_stores(self):
        caches = {command: harness.scratch() for command in (harness.UNWCORE, I386)}
        files = (truth.build("mixed.cpp", "-O2", "-g", compiler="g++"),
                 emulated_fixtures.folder() / "a64")
        contents = []
        for command, cache in caches.items():
            harness.run(command, "cache", "add", "--names", "--cache-dir", cache, *files,
                        harness.SOURCE / "testdata" / "demo")
            contents.append({path.relative_to(cache): path.read_bytes()
                             for path in cache.rglob("*") if path.is_file()})
        self.assertGreaterEqual(len(contents[0]), 6)
        self.assertEqual(*contents)
        for command, cache in zip(caches, reversed(caches.values())):
            self.assertEqual(harness.run(command, "cache", "verify", "--cache-dir", cache).stdout,
                             "")
        self.check(BRIEFLY, "--cache-dir", caches[harness.UNWCORE], DEMO)
