# SPDX-License-Identifier: MIT
"""Another kernel's vdso, for which the recording has no build-id. The samples are built."""
import platform
import unittest

import builder
import harness
import spinning

START, TEXT = 0x7f0000000000, 0x1000
KERNEL_ID = b"k" * 20
SOURCE = """
.section .note.linux,"a",@note
.long 6, 4, 0
.asciz "Linux"
.balign 4
.long {version}
.text
.type {name},@function
{name}: ret
.size {name},1
"""


def cache(tree, name, version):
    source = harness.scratch() / "vdso.s"
    source.write_text(SOURCE.format(name=name, version=version))
    image = harness.compile_program(source.with_name("vdso"), "-shared", "-nostdlib",
                                    "-Wl,--build-id,-z,separate-code", source)
    spinning.place(image, tree / "[vdso]" / harness.build_id(image) / "vdso")


def leaf(release, *arguments):
    rec = builder.Recording(release=release)
    rec.features[builder.BUILD_IDS] = rec.build_id("[kernel.kallsyms]", KERNEL_ID, builder.KERNEL)
    data = builder.save(rec.file([rec.mmap(1, START, 2 * TEXT, "[vdso]"),
                                  rec.sample(2, START + TEXT)]))
    return harness.symbols(harness.replay(data, *arguments)[0])[0]


@harness.only_on_x86_64
class CachedVdso(unittest.TestCase):
    def test_the_only_image_in_a_sysroot_is_used(self):
        root = harness.scratch()
        cache(root / ".debug", "lone", 0)
        for release in "4.19.0-1", platform.release():
            self.assertEqual(leaf(release, "--sysroot", root), "lone")

    def test_a_cache_of_other_kernels_is_passed_over(self):
        tree = harness.scratch()
        cache(tree, "cached", 0x041305)
        (tree / "[kernel.kallsyms]" / ("00" * 20)).mkdir(parents=True)
        self.assertIsNone(leaf("4.19.0-1", "--buildid-dir", tree))
        (tree / "[kernel.kallsyms]" / KERNEL_ID.hex()).mkdir()
        self.assertEqual(leaf("4.19.0-1", "--buildid-dir", tree), "cached")

    def test_in_a_shared_cache_it_has_to_be_the_only_one_of_its_version(self):
        tree = harness.scratch()
        cache(tree, "older", 0x041305)
        self.assertIsNone(leaf("4.20.0-1", "--buildid-dir", tree))
        self.assertEqual(leaf("4.19.0-1", "--buildid-dir", tree), "older")
        cache(tree, "newer", 0x041306)
        self.assertEqual(leaf("4.19.6", "--buildid-dir", tree), "newer")
        self.assertIsNone(leaf("4.19.0-1", "--buildid-dir", tree))
