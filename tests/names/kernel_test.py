# SPDX-License-Identifier: MIT
"""Kernel names from a hand-made kallsyms."""
import codecs
import gzip
import json
import lzma
import random
import re
import unittest

import builder
import harness
import naming

TEXT = 0xffffffff81000000
MODULE = 0xffffffffc0400000
KALLSYMS = f"""\
0000000000000000 A fixed_percpu_data
{TEXT:x} T _text
{TEXT:x} T _stext
{TEXT:x} T startup_64
{TEXT + 0x100:x} t __do_sys_getpid
{TEXT + 0x100:x} T __ia32_sys_getpid
{TEXT + 0x100:x} T __x64_sys_getpid
not a symbol
{TEXT + 0x200:x} t schedule
{TEXT + 0x210:x} t $d
{TEXT + 0x300:x} T _etext
{TEXT + 0x1000:x} D jiffies
{MODULE + 0x80:x} t nft_do_chain\t[nf_tables]
{MODULE:x} t nft_init\t[nf_tables]
{MODULE + 0x10000:x} t ext4_read\t[ext4]"""


def names(addresses, *options, module="[kernel.kallsyms]", text=KALLSYMS):
    path = harness.scratch() / "kallsyms"
    path.write_text(text)
    return naming.own_names(module, addresses, "-k", path, *options)


class Kernel(unittest.TestCase):
    def test_same_boot(self):
        offsets = [-1, 0, 0x1ff, 0x220, 0x300, 0x1008]
        self.assertEqual(names([TEXT + offset for offset in offsets], "-a", "_text", "-A", TEXT),
                         ["", "startup_64", "__x64_sys_getpid", "schedule", "", ""])

    def test_another_boot(self):
        moved = TEXT + 0x1e00000
        self.assertEqual(names([moved + 0x204, TEXT + 0x204, MODULE + 0x1e00000],
                               "-a", "_stext", "-A", moved), ["schedule", "", ""])

    def test_unknown_anchor(self):
        self.assertEqual(names([TEXT + 0x204], "-a", "_other", "-A", TEXT), [""])

    def test_modules(self):
        for path in "[nf_tables]", "/lib/modules/6.1/kernel/nf-tables.ko.xz":
            for start in MODULE, MODULE - 0x7000:
                self.assertEqual(names([start + 4, start + 0x90, start + 0x8000, start + 0x10000],
                                       "-A", start, module=path),
                                 ["nft_init", "nft_do_chain", "", ""])

    def test_a_module_that_was_not_loaded_takes_no_others_names(self):
        for path in "[xfs]", "/lib/modules/6.1/xfs.ko":
            self.assertEqual(names([MODULE + 4], "-A", MODULE, module=path), [""])

    def test_hidden_addresses(self):
        zeroed = re.sub(r"^\w{16}", "0" * 16, KALLSYMS, flags=re.M)
        for options in [], ["-a", "_text", "-A", TEXT]:
            self.assertEqual(names([TEXT + 0x204, 4], *options, text=zeroed), ["", ""])

    def test_many_lines_and_an_endless_one(self):
        text = "x" * 100000 + "".join(f"\n{TEXT + 16 * i:x} t f{i}" for i in range(9000))
        self.assertEqual(names([TEXT + 16 * i + 3 for i in range(9000)], text=text),
                         [f"f{i}" for i in range(9000)])

    def test_each_allocation_may_fail(self):
        self.assertEqual(names([MODULE + 4], "-w", "-A", MODULE, module="[nf_tables]"),
                         ["nft_init"])

    def test_bpf_programs_that_the_file_lacks(self):
        text = "".join(f"{MODULE + at:x} t bpf_prog_{at:x}\t[bpf]\n" for at in (0, 0x40000))
        self.assertEqual(names([MODULE + 8, MODULE + 0x8000, MODULE + 0x40008], text=text),
                         ["bpf_prog_0", "", "bpf_prog_40000"])
        for path, name in ("bpf_prog_0", "bpf_prog_0"), ("bpf_prog_later", ""):
            self.assertEqual(names([MODULE + 0x48], module=path, text=text), [name])

    def test_why_there_is_no_name(self):
        path = harness.scratch() / "kallsyms"
        for text, expected in (KALLSYMS, "no-symbol"), ("", "no-kallsyms"):
            path.write_text(text)
            done = naming.drive("[kernel.kallsyms]", [TEXT + 0x300], "-x", "-k", path)
            self.assertEqual(done.stdout.split()[-1], expected)


class SavedFiles(unittest.TestCase):
    PLAIN = (KALLSYMS + "\n").encode()
    NAMES = ["startup_64", "__x64_sys_getpid", "schedule", "nft_init", "nft_do_chain"]

    def replay(self, data, size=0x300, path=None, perf="", **options):
        """The names of five samples, and the warnings about the file."""
        rec = builder.Recording()
        rec.features[builder.VERSION] = rec.string(perf)
        recording = builder.save(rec.file(
            [rec.kernel_mmap(TEXT, size, "[kernel.kallsyms]_text", TEXT),
             rec.kernel_mmap(MODULE, 0x1000, "[nf_tables]")]
            + [rec.sample(5, addr, misc=builder.KERNEL)
               for addr in (TEXT, TEXT + 0x104, TEXT + 0x204, MODULE + 4, MODULE + 0x84)]))
        path = str(path or builder.save(data))
        done = harness.unwcore("replay", "--format", "jsonl", "--kallsyms", path, recording,
                               text=False, **options)
        return ([json.loads(line)["frames"][0].get("symbol") for line in done.stdout.splitlines()],
                re.findall(re.escape(path) + ": (.*)", done.stderr.decode()))

    def test_forms_that_give_the_same_names(self):
        plain = self.PLAIN
        lines = plain.splitlines(keepends=True)[1:]
        forms = {
            "BOM": codecs.BOM_UTF8 + b"".join(lines),
            "CRLF": plain.replace(b"\n", b"\r\n"),
            "CR": plain.replace(b"\n", b"\r"),
            "UTF-16": b"".join(lines).decode().replace("\n", "\r\n").encode("utf-16"),
            "UTF-16BE": plain.decode().encode("utf-16-be"),
            "0x and capitals": re.sub(rb"(?m)^f\w+", lambda hex: b"0x" + hex[0].upper(), plain),
            "blanks": re.sub(rb"[ \t]", b"   ", plain).replace(b"\n", b" \n\n  "),
            "nm -S -l": re.sub(rb"(?m)^(f\w+) (. \w+)$", rb"\1 00000010 \2\tinit/main.c:7", plain)
            + b"                 U missing\n",
            "by name": b"".join(sorted(lines, key=lambda line: line.split()[2])),
            "shuffled": b"".join(random.Random(1).sample(lines, len(lines))),
            "gzip": gzip.compress(plain),
            "xz": lzma.compress(plain),
            "terminal": b"me@box:~# cat /proc/kallsyms\n\x1b[?2004l\r" + plain + b"me@box:~# ",
            "no last newline": plain[:-1],
        }
        for form, data in forms.items():
            with self.subTest(form):
                if form == "xz":
                    harness.need_build_with("lzma")
                self.assertEqual(self.replay(data), (self.NAMES, []))

    def test_a_pipe(self):
        self.assertEqual(self.replay(b"", path="/dev/stdin", input=self.PLAIN), (self.NAMES, []))
        self.assertIn("empty", *self.replay(b"", path="/dev/stdin", input=b"")[1])

    def test_a_cut_file_gives_no_half_name(self):
        for end, count in (b"sched", 2), (b"nft_do", 3):
            names, [warning] = self.replay(self.PLAIN[:self.PLAIN.index(end) + len(end)])
            self.assertEqual(names, self.NAMES[:count] + [None] * (5 - count))
            self.assertIn("cut short", warning)
        names, [warning] = self.replay(gzip.compress(self.PLAIN)[:-8])
        self.assertEqual(names, self.NAMES)
        self.assertIn("cut short", warning)

    def test_each_useless_file_gets_one_line(self):
        for cause, data in [("hidden", re.sub(rb"(?m)^f\w+", b"0" * 16, self.PLAIN)),
                            ("empty", b""),
                            ("ELF", b"\x7fELF" + self.PLAIN),
                            ("no lines", b"ffffffffffffffff B The real System.map is elsewhere\n"),
                            ("no lines", b"cat: /proc/kallsyms: Permission denied\n"),
                            ("lacks _text", f"{TEXT:x} T startup_64\n".encode()),
                            ("another kernel", f"{TEXT + 8:x} T _text\n".encode())]:
            with self.subTest(cause):
                names, [warning] = self.replay(data)
                self.assertEqual(names, [None] * 5)
                self.assertIn(cause, warning)
        self.assertEqual(self.replay(b"", path=harness.scratch(), status=1)[1], ["Is a directory"])
        self.assertIn("not a regular file", *self.replay(b"", path="/dev/null")[1])

    def test_a_kernel_of_another_size(self):
        self.assertIn("another size", *self.replay(self.PLAIN, size=0x280)[1])

    def test_another_size_gives_no_names_where_perf_has_measured_the_kernel(self):
        names, [warning] = self.replay(self.PLAIN, size=0x280, perf="5.10.2")
        self.assertEqual(names, [None] * 5)
        self.assertRegex(warning, "another size .* no names")
        self.assertEqual(self.replay(self.PLAIN, perf="6.1"), (self.NAMES, []))
        self.assertEqual(self.replay(self.PLAIN, size=0x280, perf="4.19")[0], self.NAMES)


class GeneratedCode(unittest.TestCase):
    def test_the_recording_names_it_with_or_without_kallsyms(self):
        rec = builder.Recording()

        def ksymbol(when, addr, name):
            return rec.side(17, rec.pack("QIHH", addr, 0x40, 1, 0) + builder.padded(name), when)

        def sample(when, addr):
            return rec.sample(when, addr, misc=builder.KERNEL)

        recording = builder.save(rec.file([
            ksymbol(1, MODULE + 0x40, "bpf_prog_first"), sample(2, MODULE + 0x48),
            ksymbol(3, MODULE + 0x40, "bpf_prog_second"), sample(4, MODULE + 0x7f),
            ksymbol(5, MODULE + 0x80, "ftrace_trampoline"), sample(6, MODULE + 0x80)]))
        kallsyms = builder.save(f"{MODULE:x} t bpf_prog_neighbour\t[bpf]\n".encode())
        for options in [], ["--kallsyms", kallsyms]:
            samples = harness.replay(recording, *options)
            self.assertEqual([each["frames"][0].get("symbol") for each in samples],
                             ["bpf_prog_first", "bpf_prog_second", "ftrace_trampoline"])
