# SPDX-License-Identifier: MIT
"""Code that is not simply a mapped ELF file, under the real perf."""
import random
import shutil
import struct
import zipfile

import builder
import harness
import loading
import spinning
from loading import library, program, record, replay
from spinning import place, under

PAGE = 4096


class MovedText(loading.Case):
    def test_the_program(self):
        for way in "mremap", "memfd", "file":
            with self.subTest(way=way):
                self.assert_whole(replay(record(program(), way, "")))

    def test_a_library(self):
        for way in "anon", "mremap", "memfd", "file":
            with self.subTest(way=way):
                self.assert_whole(replay(record(program(), way, library())))

    def test_when_perf_attaches_later(self):
        # Unlike GNU ld, lld gives each segment its own distance from its offset in the file.
        linkers = [(), *[("-fuse-ld=lld",)] * bool(shutil.which("ld.lld"))]
        for way, path in ("file", ""), *(("anon", library(*flags)) for flags in linkers):
            with self.subTest(way=way, path=path), loading.lingering(program(), way, path) as live:
                self.assert_whole(replay(loading.attach(live, "--buildid-mmap")))

    def test_jit_code_does_not_get_the_names_of_an_unloaded_library(self):
        samples, _ = replay(record(program(), "reuse", library()))
        self.assertNotIn("outer", loading.leaves(samples))
        self.assertGreater(sum("/tmp/perf-" in sample["frames"][0].get("module", "")
                               for sample in samples), 5)


def pack(path, libraries, zip64=False, prefix=b"", comment=b""):
    """Stores the libraries at page boundaries, as zipalign does. Returns their offsets."""
    offsets = []
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        archive.writestr("classes.dex", "x" * 20000, zipfile.ZIP_DEFLATED)
        for name, source in libraries.items():
            entry = zipfile.ZipInfo(name)
            start = len(prefix) + file.tell() + 30 + len(name) + 4
            offsets.append(start + -start % PAGE)
            entry.extra = struct.pack("<HH", 0xd935, -start % PAGE) + bytes(-start % PAGE)
            archive.writestr(entry, source.read_bytes())
        limit = zipfile.ZIP64_LIMIT
        # The directory is written on closing, and with no limit it is all in the zip64 form.
        zipfile.ZIP64_LIMIT = 0 if zip64 else limit
        try:
            archive.close()
        finally:
            zipfile.ZIP64_LIMIT = limit
    path.write_bytes(prefix + path.read_bytes())
    return offsets


class Archives(loading.Case):
    ENTRY = "lib/x86_64/libouter.so"

    def record(self, name="app.apk", **options):
        self.archive = loading.folder() / name
        offsets = pack(self.archive, {self.ENTRY: library(),
                                      "libother.so": library("-DLEAF=other")}, **options)
        return record(program(), "load", self.archive, *offsets)

    def test_each_library_of_each_form_of_archive(self):
        for options in {}, {"zip64": True, "comment": b"PK"}, {"name": "app", "prefix": b"#!\n"}:
            with self.subTest(**options):
                result = replay(self.record(**options))
                frame = self.assert_whole(result)[0]["frames"][0]
                self.assertEqual((frame["module"], frame["build_id"]),
                                 (f"{self.archive}!/{self.ENTRY}", harness.build_id(library())))
                self.assert_whole(result, "other")
                self.assertNotIn(str(self.archive), result[1])

    def test_an_archive_that_has_moved(self):
        data, root = self.record(), loading.folder()
        place(self.archive, under(root, self.archive))
        self.archive.rename(data.with_name(self.archive.name))
        self.assert_whole(replay(data))
        data.with_name(self.archive.name).unlink()
        samples, _ = replay(data, "--sysroot", root)
        self.assertIn(loading.CHAIN[:3], [harness.symbols(sample)[:3] for sample in samples])

    def test_simpleperfs_paths_and_recorded_build_ids(self):
        """These samples are built. The library's addresses are its offsets."""
        root, rec, base = loading.folder(), builder.Recording(), 0x7f0000000000
        start, = pack(root / "base.apk", {self.ENTRY: library()})
        entry, = struct.unpack_from("<Q", library().read_bytes(), 24)
        right, wrong = (bytes.fromhex(harness.build_id(library(*flags)))
                        for flags in ((), (loading.OTHER_BUILD,)))

        def leaf(path, offset, build_id, *arguments):
            data = builder.save(rec.file([
                rec.mmap(1, base, 16 * PAGE, path, offset=offset, build_id=build_id),
                rec.sample(2, base + entry)]))
            samples, messages = replay(data, *arguments)
            return harness.symbols(samples[0])[0] or messages
        for path, offset in (f"/base.apk!/{self.ENTRY}", 0), ("/base.apk", start):
            for build_id in right, None:
                self.assertEqual(leaf(path, offset, build_id, "--sysroot", root), "outer")
            self.assertEqual(leaf(f"/data/app{path}", offset, right, "--debug-dir", root), "outer")
            self.assertIn(wrong.hex(), leaf(path, offset, wrong, "--sysroot", root))
        self.assertIn("has no entry x.so", leaf("/base.apk!/x.so", 0, None, "--sysroot", root))
        place(library(), spinning.by_id(root, right.hex()))
        self.assertIn("not found", leaf("/gone.apk", PAGE, right, "--debug-dir", root))

    def test_a_rebuilt_archive_is_refused(self):
        data = self.record()
        pack(self.archive, {self.ENTRY: library(loading.OTHER_BUILD)})
        self.assert_unused(replay(data), "rebuilt")

    def test_a_compressed_entry_is_named(self):
        data = self.record()
        with zipfile.ZipFile(self.archive, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(self.ENTRY, random.Random(1).randbytes(20 * PAGE))
        self.assert_unused(replay(data, "--sysroot", "/"), f"{self.ENTRY} is compressed")

    def test_damage_costs_no_sample(self):
        data = self.record(zip64=True)
        count = len(replay(data)[0])
        whole, generator = self.archive.read_bytes(), random.Random(1)
        self.archive.write_bytes(whole[:-30])
        self.assert_unused(replay(data, "--sysroot", "/"), "is a zip archive")
        for turn in range(24):
            damaged = bytearray(whole)
            damaged[-generator.randrange(1, 200)] = generator.choice([0, 1, 0x7f, 0xff])
            self.archive.write_bytes(damaged)
            with self.subTest(turn=turn):
                self.assertEqual(len(replay(data, "--sysroot", "/", "--no-symbols")[0]), count)


class PrecompiledDotnet(loading.Case):
    """The stand-in is a PE header, and a function that keeps a frame pointer."""
    FUNCTION = bytes.fromhex("55 4889e5 48ffcf 75fb 5d c3")
    LINUX_X86_64, WINDOWS_X86_64 = 0xfd1d, 0x8664

    def record(self, machine):
        self.image = loading.folder() / "System.Linq.dll"
        header = struct.pack("<2s58xI4sH18xH", b"MZ", 64, b"PE", machine, 0x20b)
        self.image.write_bytes(header.ljust(PAGE, b"\0") + self.FUNCTION)
        return record(program(), "image", self.image)

    def in_loop(self, data):
        """The samples whose leaf is between the function's prologue and its epilogue."""
        samples = [sample for sample in replay(data)[0] if sample["frames"]
                   and int(sample["frames"][0]["ip"], 16) % PAGE in (4, 7)
                   and sample["frames"][0]["module"].endswith((".dll", ".map"))]
        self.assertGreater(len(samples), 5)
        return samples

    def test_it_is_unwound_and_named_like_jit_code(self):
        data = self.record(self.LINUX_X86_64)
        first = self.in_loop(data)[0]
        start = int(first["frames"][0]["ip"], 16) & -PAGE
        data.with_name(f"perf-{first['pid']}.map").write_text(f"0x{start:X} b Linq::Sum[PreJIT]\n")
        for _ in "present", "missing":
            for sample in self.in_loop(data):
                self.assertEqual((harness.symbols(sample)[:2], sample["end"]),
                                 (["Linq::Sum[PreJIT]", "main"], "complete"))
            self.image.unlink(missing_ok=True)

    def test_windows_code_is_not(self):
        samples = self.in_loop(self.record(self.WINDOWS_X86_64))
        self.assertEqual({sample["end"] for sample in samples}, {"no-binary"})


def addresses(sample):
    return [frame["ip"] for frame in sample["frames"] if not frame.get("inlined")]


class SeparateDebugFrame(spinning.Case):
    """The program's only CFI is in .debug_frame."""

    @classmethod
    def setUpClass(cls):
        harness.need("objcopy", "xz")
        cls.recorded = spinning.Recorded(*spinning.DEBUG_FRAME_ONLY)

    def split(self, compression):
        self.recorded.clear()
        debug = harness.scratch() / "spin.debug"
        if harness.run("objcopy", "--only-keep-debug", f"--compress-debug-sections={compression}",
                       self.recorded.kept, debug, status=None).returncode:
            self.skipTest(f"objcopy cannot compress with {compression}")
        harness.run("objcopy", "-S", self.recorded.kept, self.recorded.path)
        return debug

    def embed(self, compression):
        if "-lzma" in harness.unwcore("--version").stdout:
            self.skipTest("this build has no lzma")
        debug = self.split(compression)
        harness.run("xz", debug)
        harness.run("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", self.recorded.path)

    def test_in_minidebuginfo_and_then_in_the_rule_cache(self):
        self.embed("none")
        cache = harness.scratch()
        before = self.assert_unwinds(self.recorded.replay())
        self.assertEqual(self.assert_unwinds(self.recorded.replay("--cache-dir", cache)), before)
        self.recorded.clear()
        after = {sample["time"]: sample for sample in self.recorded.replay("--cache-dir", cache)[0]}
        for sample in before:
            self.assertEqual(addresses(after[sample["time"]]), addresses(sample))

    def test_compressed_with_zstd(self):
        if "-zstd" in harness.unwcore("--version").stdout:
            self.skipTest("this build has no zstd")
        self.assert_unwinds(self.recorded.replay("--debug-dir", self.split("zstd").parent))
        self.embed("zstd")
        self.assert_unwinds(self.recorded.replay())
