# SPDX-License-Identifier: MIT
"""Files that change while a replay is using them. The samples are built, and fed through a pipe."""
import json
import os
import re
import shutil
import subprocess
import unittest

import builder
import harness
import loading
import spinning

BASE, SP = 0x7f0000000000, 0x7ff000
FUNCTIONS, FUNCTION_BYTES, RETURN_OFFSET = 2000, 16, 6
TEXT = 0x100000
PADDING = 9 << 20  # makes .debug_str large enough to be mapped


def build(name, *flags):
    """A library in which function_N calls function_0, and the names in its DWARF follow padding."""
    source = loading.folder() / "many.s"
    source.write_text(
        f'.section .debug_str,"",@progbits\n.skip {PADDING if "-g" in flags else 1}\n.text\n'
        + "".join(f".p2align 4\n.type {name}_{n},@function\n{name}_{n}: .cfi_startproc\n"
                  f"push %rax\n.cfi_def_cfa_offset 16\n.byte 0xe8\n.long {name}_0-.-4\n"
                  f"pop %rax\n.cfi_def_cfa_offset 8\nret\n.cfi_endproc\n.size {name}_{n},8\n"
                  for n in range(FUNCTIONS)))
    return harness.compile_program(source.with_name("many.so"), "-shared", "-nostdlib", *flags,
                                   "-Wl,--build-id", f"-Wl,-z,max-page-size={TEXT}", source)


class Changes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        loading.program()
        harness.need("objcopy")
        cls.first, cls.other = build("function"), build("never_ran")

    def replay_around(self, library, change, *arguments):
        """The callers' names and the messages, if `change` is called after the first sample."""
        rec = builder.Recording(builder.Event(builder.DWARF))
        numbers = range(1, FUNCTIONS, 50)
        samples = [rec.sample(2 + n, BASE, regs={builder.X86_SP: SP, builder.X86_IP: BASE},
                              stack=rec.words(BASE + n * FUNCTION_BYTES + RETURN_OFFSET, 0, 0, 0))
                   for n in numbers]
        mapping = rec.mmap(1, BASE, TEXT, str(library), offset=TEXT,
                           build_id=bytes.fromhex(harness.build_id(library)))
        with subprocess.Popen([harness.UNWCORE, "replay", "-j1", "--no-stitch", "--format=jsonl",
                               *arguments, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, bufsize=0,
                              env={**os.environ, "HOME": str(harness.HOME)}) as process:
            process.stdin.write(rec.pipe([mapping, samples[0], rec.round() * 3]))
            first = process.stdout.readline()
            change()
            rest, messages = process.communicate(b"".join(samples[1:]), timeout=300)
        self.assertEqual(process.returncode, 0, messages)
        chains = [harness.symbols(json.loads(line)) for line in [first, *rest.splitlines()]]
        self.assertEqual(len(chains), len(numbers))
        self.assertEqual(chains[0], ["function_0", "function_1"])
        return chains == [["function_0", f"function_{n}"] for n in numbers], messages.decode()

    def copy(self, source):
        return spinning.place(source, loading.folder() / "many.so")

    def test_renaming_another_build_over_it_changes_nothing(self):
        path = self.copy(self.first)
        is_right, messages = self.replay_around(path, lambda: self.copy(self.other).rename(path))
        self.assertTrue(is_right)
        self.assertNotIn(str(path), messages)

    def test_a_binary_that_is_cut_or_overwritten_is_named_and_not_cached(self):
        for change in lambda: os.truncate(path, 4096), lambda: shutil.copyfile(self.other, path):
            path, cache = self.copy(self.first), harness.scratch()
            for arguments in (), ("--cache-dir", cache):
                self.assertIn(f"{path}: it changed",
                              self.replay_around(path, change, *arguments)[1])
                shutil.copyfile(self.first, path)
            self.assertTrue(self.replay_around(path, lambda: None, "--cache-dir", cache)[0])

    def test_a_debug_file_with_mapped_dwarf_that_is_cut_is_named(self):
        full = build("function", "-g")
        path = loading.folder() / "many.so"
        harness.run("objcopy", "-S", full, path)
        debug = spinning.place(full, path.with_name("many.so.debug"))
        self.assertIn(f"{debug}: it changed",
                      self.replay_around(path, lambda: os.truncate(debug, 0), "--lines")[1])


class Cut(loading.Case):
    def test_dwarf_that_is_cut_while_libdw_reads_it_is_no_crash(self):
        if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 14):
            self.skipTest("this kernel has no MADV_POPULATE_WRITE")
        folder = loading.folder()
        (folder / "padding.s").write_text(f'.section .debug_str,"",@progbits\n.skip {PADDING}\n')
        padding = harness.compile_program(folder / "padding.o", "-c", folder / "padding.s")
        path = spinning.build(folder / "spin", "-gdwarf-4", padding)
        cutter = harness.compile_program(folder / "cut.so", "-shared", "-fPIC", "-D_GNU_SOURCE",
                                         loading.HERE / "cut_on_map.c")
        done = harness.unwcore("replay", "--lines", loading.record(path), env={
            "LD_PRELOAD": str(cutter), "CUT_FILE": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"})
        self.assertIn(f"{path}: it changed", done.stderr)

    def test_a_file_that_was_cut_beforehand_is_named(self):
        path = spinning.place(loading.program(), loading.folder() / "server")
        data = loading.record(path, "stay", flags=("--buildid-mmap",))
        os.truncate(path, path.stat().st_size // 2)
        self.assertIn(f"{path}: it is cut short", loading.replay(data)[1])
