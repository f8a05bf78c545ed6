# SPDX-License-Identifier: MIT
"""Binaries that have moved, changed, been split or been damaged since the real perf saw them."""
import os
import random
import shutil
import struct
import threading
import time

import harness
import spinning
from spinning import by_id, place, under


class Moved(spinning.Case):
    @classmethod
    def setUpClass(cls):
        cls.recorded = spinning.Recorded()
        cls.id_ = harness.build_id(cls.recorded.kept)
        cls.other = spinning.build(harness.scratch() / "other", "-DPAD=400")

    def setUp(self):
        self.root = harness.scratch()
        self.path, self.kept = self.recorded.path, self.recorded.kept
        self.recorded.clear()

    def test_a_missing_binary_is_named_with_its_id(self):
        self.assert_refused(self.recorded.replay(), self.path, self.id_)

    def test_another_build_is_refused_with_both_ids(self):
        place(self.other, self.path)
        self.assert_refused(self.recorded.replay(), self.id_, harness.build_id(self.other))

    def test_every_layout_by_build_id(self):
        layouts = [
            ("--buildid-dir", by_id(self.root, self.id_)),
            ("--buildid-dir", by_id(self.root, self.id_) / "elf"),
            ("--buildid-dir", under(self.root, self.path) / self.id_ / "elf"),
            ("--sysroot", by_id(self.root / ".debug", self.id_) / "elf"),
            ("--sysroot", by_id(self.root / "usr/lib/debug", self.id_, ".debug")),
            ("--debug-dir", by_id(self.root, self.id_, ".debug")),
            ("--debug-dir", self.root / self.id_ / "executable"),
            ("--debug-dir", self.root / "spin"),
        ]
        place(self.other, self.path)
        for option, target in layouts:
            with self.subTest(option=option, target=target):
                place(self.kept, target)
                self.assert_unwinds(self.recorded.replay(option, self.root))
            shutil.rmtree(self.root)

    def test_a_sysroot_replaces_the_host(self):
        place(self.kept, self.path)
        self.assert_refused(self.recorded.replay("--sysroot", self.root), "sysroot")
        place(self.kept, under(self.root, self.path))
        self.recorded.clear()
        self.assert_unwinds(self.recorded.replay("--sysroot", f"{self.root}/"))

    def test_links_stay_inside_the_sysroot(self):
        link = under(self.root, self.path)
        link.parent.mkdir(parents=True)
        for target in (str(self.kept), "../" * 30 + str(self.kept)):
            with self.subTest(target=target):
                link.symlink_to(target)
                self.assert_refused(self.recorded.replay("--sysroot", self.root))
                inside = place(self.kept, under(self.root, self.kept))
                self.assert_unwinds(self.recorded.replay("--sysroot", self.root))
                inside.unlink()
                link.unlink()

    def test_a_copy_beside_the_recording_needs_the_id(self):
        data = place(self.recorded.data, self.root / "perf.data")
        place(self.other, self.root / "spin")
        self.assert_refused(self.recorded.replay(data=data))
        place(self.kept, self.root / "spin")
        self.assert_unwinds(self.recorded.replay(data=data))

    def test_a_fifo_is_never_opened(self):
        os.mkfifo(self.path)
        # Opening a FIFO to write blocks until someone opens it to read.
        writer = threading.Thread(target=lambda: open(self.path, "wb").close(), daemon=True)
        writer.start()
        self.assert_refused(self.recorded.replay(), "not a regular file")
        self.assertTrue(writer.is_alive())
        reader = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        writer.join()
        os.close(reader)

    def test_what_is_no_program(self):
        for make, words in [(lambda: self.path.symlink_to("/dev/zero"), "not a regular file"),
                            (lambda: self.path.symlink_to(self.path), "symbolic links"),
                            (self.path.touch, "empty"),
                            (lambda: self.path.write_text("#!/bin/sh\n"), "not an ELF file"),
                            (self.path.mkdir, self.path)]:
            with self.subTest(words=words):
                self.recorded.clear()
                make()
                self.assert_refused(self.recorded.replay(), words)

    def test_a_cut_copy_loses_to_a_whole_one(self):
        self.path.write_bytes(self.kept.read_bytes()[:2000])
        place(self.kept, by_id(self.root, self.id_) / "elf")
        self.assert_unwinds(self.recorded.replay("--buildid-dir", self.root))

    def test_corruption_costs_no_sample(self):
        place(self.kept, self.path)
        count = len(self.recorded.replay()[0])
        whole, generator = self.kept.read_bytes(), random.Random(1)
        table, = struct.unpack_from("<Q", whole, 0x28)
        filled = [at for at, byte in enumerate(whole) if byte]
        for turn in range(32):
            damaged = bytearray(whole)
            places = [range(4, 700), range(table, len(whole)), filled][turn % 3]
            for at in generator.sample(places, 6 if turn % 3 < 2 else 80):
                damaged[at] = generator.choice([0, 0xff, generator.randrange(256)])
            if turn % 8 == 7:
                del damaged[generator.randrange(len(damaged)):]
            self.path.write_bytes(damaged)
            with self.subTest(turn=turn):
                samples, _ = self.recorded.replay("--no-inline", "--debug-dir", self.root,
                                                  "--cache-dir", self.root / "rules")
                self.assertEqual(len(samples), count)


class PerfCache(spinning.Case):
    @classmethod
    def setUpClass(cls):
        cls.home = harness.scratch()
        cls.recorded = spinning.Recorded("-DVDSO", perf_flags=("--buildid-all",),
                                         env={"HOME": str(cls.home)})

    def assert_reaches_main(self, *arguments, data=None, **options):
        samples, _ = spinning.replay(data or self.recorded.data, "[vdso]", *arguments, **options)
        if not samples:
            self.skipTest("the clock is not read in the vdso here")
        for sample in samples:
            self.assertIn("main", harness.symbols(sample))
        through_leaf = [sample for sample in samples if "leaf" in harness.symbols(sample)]
        self.assertGreater(len(through_leaf), len(samples) * 0.8)
        for sample in through_leaf:
            names = harness.symbols(sample)
            self.assertEqual(names[names.index("leaf"):][:3], spinning.CHAIN)
            self.assertEqual(sample["end"], "complete")

    def test_the_cache_in_the_home_folder(self):
        self.assert_reaches_main(env={"HOME": str(self.home)})

    def test_the_cache_alone_serves_another_machine(self):
        self.assert_reaches_main("--sysroot", self.home)

    def test_an_unpacked_archive(self):
        folder = harness.scratch()
        data = place(self.recorded.data, folder / "perf.data")
        harness.run("perf", "archive", cwd=folder, env={"HOME": str(self.home)}, status=None)
        if not (folder / "perf.data.tar.bz2").exists():
            self.skipTest("perf archive is not installed")
        harness.run("tar", "xf", "perf.data.tar.bz2", cwd=folder)
        self.assert_reaches_main("--sysroot", harness.scratch(), data=data)

    def test_this_kernel_lends_its_vdso(self):
        self.assert_reaches_main("--debug-dir", place(self.recorded.kept,
                                                      harness.scratch() / "spin").parent)

    def test_the_vdso_of_another_kernel_is_refused(self):
        ids = [entry.name for entry in self.home.glob(".debug/[[]vdso]/*")]
        if not ids:
            self.skipTest("perf recorded no build-id for the vdso")
        data = harness.scratch() / "perf.data"
        data.write_bytes(self.recorded.data.read_bytes().replace(bytes.fromhex(ids[0]), b"k" * 20))
        self.assert_refused(spinning.replay(data, "[vdso]"), "6b" * 20)


class WithoutBuildIds(spinning.Case):
    """perf writes no build-ids with -z, -B or to a pipe."""

    def setUp(self):
        self.path = spinning.build(harness.scratch().resolve() / "spin")
        self.data = harness.record(harness.scratch() / "perf.data", self.path, flags=("-N", "-B"))
        samples = self.assert_unwinds(self.replay())
        if bytes.fromhex(samples[0]["frames"][0]["build_id"]) in self.data.read_bytes():
            self.skipTest("this perf always records build-ids")

    def replay(self, *arguments):
        return spinning.replay(self.data, self.path, *arguments)

    def test_a_rebuilt_file_is_refused(self):
        os.link(self.path, self.path.with_name("old"))
        spinning.build(self.path, "-O0")
        self.assert_refused(self.replay(), "rebuilt")

    def test_a_file_overwritten_in_place_is_refused(self):
        shutil.copyfile(spinning.build(self.path.with_name("new"), "-O0"), self.path)
        self.assert_refused(self.replay(), "rebuilt")

    def test_a_copy_elsewhere_is_accepted(self):
        root = harness.scratch()
        copy = place(self.path, under(root, self.path))
        self.assert_unwinds(self.replay("--sysroot", root))
        self.path.rename(self.path.with_name("old"))
        place(copy, self.path)
        host = os.uname().nodename.encode()
        field = struct.pack("=I", len(host) // 64 * 64 + 64)
        self.data.write_bytes(self.data.read_bytes().replace(field + host,
                                                             field + b"~" * len(host)))
        self.assert_unwinds(self.replay())


class Deleted(spinning.Case):
    def test_a_program_deleted_before_it_ran(self):
        path = spinning.build(harness.scratch().resolve() / "spin")
        kept = place(path, harness.scratch() / "kept")
        data = harness.record(harness.scratch() / "perf.data", "sh", "-c",
                              'exec 7<"$0"; rm "$0"; exec /proc/self/fd/7', path,
                              flags=("-N", "--buildid-mmap"))
        self.assert_refused(spinning.replay(data, path))
        place(kept, path)
        self.assert_unwinds(spinning.replay(data, path))


class Split(spinning.Case):
    """The program's only CFI is in .debug_frame, which stripping moves to the debug file."""
    flags = spinning.DEBUG_FRAME_ONLY

    @classmethod
    def setUpClass(cls):
        harness.need("objcopy")
        cls.recorded = spinning.Recorded(*cls.flags)
        cls.debug, cls.stripped = (harness.scratch() / name for name in ("link.dbg", "spin"))
        harness.run("objcopy", "--only-keep-debug", cls.recorded.kept, cls.debug)
        harness.run("objcopy", "-S", f"--add-gnu-debuglink={cls.debug}", cls.recorded.kept,
                    cls.stripped)

    def setUp(self):
        self.root, self.path = harness.scratch(), self.recorded.path
        self.recorded.clear()
        place(self.stripped, self.path)
        place(self.stripped, under(self.root, self.path))

    def test_debug_links(self):
        system = under(self.root / "usr/lib/debug", self.path.parent)
        for folder, arguments in [(self.path.parent, ()), (self.path.parent / ".debug", ()),
                                  (system, ("--sysroot", self.root)),
                                  (self.root, ("--debug-dir", self.root))]:
            with self.subTest(folder=folder):
                target = place(self.debug, folder / "link.dbg")
                self.assert_unwinds(self.recorded.replay(*arguments))
                target.unlink()

    def test_the_debug_file_of_another_build_is_refused(self):
        spinning.build(self.path.with_name("link.dbg"), "-DPAD=400", *self.flags)
        self.assert_refused(self.recorded.replay("--sysroot", "/"))


class SplitWithoutBuildId(Split):
    flags = (*spinning.DEBUG_FRAME_ONLY, "-Wl,--build-id=none")

    def setUp(self):
        super().setUp()
        # Make the stripped copy older than the recording, as on another machine.
        os.utime(self.recorded.data, (time.time() + 60,) * 2)


class SplitByBuildId(Split):
    test_debug_links = test_the_debug_file_of_another_build_is_refused = None

    def tree(self, suffix):
        return by_id(self.root, harness.build_id(self.stripped), suffix)

    def test_a_debug_file_by_id(self):
        for suffix in (".debug", "/debug"):
            with self.subTest(suffix=suffix):
                target = place(self.debug, self.tree(suffix))
                self.assert_unwinds(self.recorded.replay("--debug-dir", self.root))
                target.unlink()

    def test_the_fuller_copy_wins(self):
        for cached, at_path in [(self.stripped, self.recorded.kept),
                                (self.recorded.kept, self.stripped)]:
            place(cached, self.tree("/elf"))
            place(at_path, self.path)
            self.assert_unwinds(self.recorded.replay("--buildid-dir", self.root))

    def test_a_debug_file_is_not_the_binary(self):
        place(self.debug, self.path)
        self.assertIn("only debug information", self.recorded.replay()[1])
        self.path.unlink()
        place(self.debug, self.tree("/debug"))
        self.assertIn("only to a debug file", self.recorded.replay("--buildid-dir", self.root)[1])
        place(self.debug, self.path)
        place(self.stripped, self.tree("/elf"))
        self.assert_unwinds(self.recorded.replay("--buildid-dir", self.root))

    def test_inline_names_come_from_the_dwz_file(self):
        harness.need("dwz")
        for link in ("../.dwz/common", "/usr/lib/debug/.dwz/common"):
            with self.subTest(link=link):
                place(self.recorded.kept, self.path)
                common = self.root / ".dwz/common" if link[0] == "/" else self.path.parent / link
                common.parent.mkdir(exist_ok=True)
                harness.run("dwz", "-m", common, "-M", link, self.path,
                            place(self.path, self.root / "twin"))
                self.assertNotIn(b"churn", self.path.read_bytes())
                samples = self.assert_unwinds(self.recorded.replay("--debug-dir", self.root))
                self.assertIn("churn", [sample["frames"][0]["symbol"] for sample in samples])
                common.unlink()
