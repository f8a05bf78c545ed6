# SPDX-License-Identifier: MIT
"""Kernel names from a hand-made kallsyms."""
import re
import unittest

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
