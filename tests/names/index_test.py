# SPDX-License-Identifier: MIT
"""The name index: the same names without the files, and never other names with them."""
import ctypes
import ctypes.util
import functools
import os
import re
import shutil
import struct
import unittest
import zlib

import harness
import naming
from naming import FILE_OFFSET, INLINE, LINES, MANGLED, RETURN_ADDRESS

FIXTURE = harness.SOURCE / "tests/tables/fixtures/names-v1"
SOURCES = naming.PROGRAMS / "plain.c", naming.PROGRAMS / "scopes.cpp"
ALL = ("-n", INLINE | LINES)
VERSION_AT, REVISION_AT = 8, 12


@functools.cache
def build(*flags, sources=SOURCES):
    harness.need("g++", "objcopy", "readelf")
    folder = harness.scratch()
    harness.run("gcc", "-o", "program", "-O2", "-g", "-Wl,--build-id", *flags, *sources, cwd=folder)
    return folder / "program"


def copied(binary, *options, to=None):
    to = to or harness.scratch() / "program"
    harness.run("objcopy", *options, binary, to)
    return to


@functools.cache
def code_of(binary):
    """The vaddrs and the file offsets of the executable segment, and of a few bytes around it."""
    numbers = re.search(r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) R E",
                        harness.run("readelf", "-lW", binary).stdout).groups()
    offset, vaddr, size = (int(number, 16) for number in numbers)
    return range(max(vaddr - 4, 0), vaddr + size + 4), range(max(offset - 4, 0), offset + size + 4)


def reseal(path, change):
    """Changes an index of one page, and gives it the checksums that the manual describes."""
    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits_withSeed
    xxh3.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64
    xxh3.restype = ctypes.c_uint64
    data = change(path.read_bytes())
    length, = struct.unpack_from("<I", data, 32)
    page = data[length:-8]
    assert len(page) <= 1 << data[36]
    checksum = xxh3(data[32:length], length - 32, xxh3(data, 24, 0))
    path.write_bytes(data[:24] + struct.pack("<Q", checksum) + data[32:-8] +
                     struct.pack("<Q", xxh3(page, len(page), checksum)))


def with_name_forged(data):
    """The names are the last table, which is one block, and the table before has its end."""
    sizes_end, = struct.unpack_from("<I", data, 32)
    start = len(data) - 8 - struct.unpack_from("<Q", data, sizes_end - 8)[0]
    plain_size = re.match(rb"[\x80-\xff]*[\0-\x7f]", data[start:])[0]
    names = zlib.decompress(data[start + len(plain_size):-8])
    block = plain_size + zlib.compress(names.replace(b"hidden", b"forged"))
    forged = bytearray(data[:start - 4] + struct.pack("<I", len(block)) + block + data[-8:])
    struct.pack_into("<Q", forged, 16, len(forged))
    struct.pack_into("<Q", forged, sizes_end - 8, len(block))
    return bytes(forged)


def with_word(offset, value):
    return lambda data: data[:offset] + struct.pack("<I", value) + data[offset + 4:]


class Case(unittest.TestCase):
    def setUp(self):
        self.dir = harness.scratch()

    def cache(self, action, *arguments, **options):
        return harness.unwcore("cache", action, "--cache-dir", self.dir, *arguments, **options)

    def add(self, *arguments, **options):
        return self.cache("add", "--names", *arguments, **options)

    def indexes(self):
        return sorted(self.dir.glob("*/*.names"))

    def assert_same_text(self, found, expected):
        for index, pair in enumerate(zip(found.split("\n\n"), expected.split("\n\n"), strict=True)):
            self.assertEqual(*pair, f"at byte {index}")


class FilesGone(Case):
    def check(self, binary, *words, flags=(INLINE | LINES,), options=(), add=None, place=None,
              step=1):
        """Every byte has the same names from the files as from the index, with the files or not."""
        vaddrs, offsets = (addresses[::step] for addresses in code_of(binary))
        identity = ("-x", "-b", harness.build_id(binary))
        gone = harness.scratch() / binary.name
        self.add(add or binary)
        for addresses, more in [*((vaddrs, ("-n", each)) for each in flags),
                                (offsets, (*ALL, "-f", FILE_OFFSET | RETURN_ADDRESS,
                                           "-F", offsets[-30]))]:
            expected = naming.drive(place or binary, addresses, *identity, *options, *more).stdout
            for path, search in (gone, ()), (place or binary, options):
                self.assert_same_text(naming.drive(path, addresses, *identity, *search, *more,
                                                   "-C", self.dir).stdout, expected)
        for word in words:
            self.assertIn(word, expected)

    def test_every_naming_flag(self):
        harness.need_build_with("libiberty")
        self.check(build(), "geometry::", "\t_Z", "@plt", "scopes.cpp",
                   flags=range((INLINE | LINES | MANGLED) + 1))

    def test_stripped(self):
        self.check(copied(build(), "--strip-all"), "program+0x", "\tstripped")

    def test_names_from_dwarf_alone(self):
        self.check(copied(build(), "--strip-all", "--keep-section=.debug_*"), "hidden\t",
                   flags=(0, MANGLED))

    def test_no_unwind_tables(self):
        self.check(copied(build(), "-R", ".eh_frame", "-R", ".eh_frame_hdr"), "hidden\t")
        self.assertEqual(list(self.dir.glob("*/*.rules")), [])

    def test_a_debug_file_alone(self):
        debug = copied(build(), "--only-keep-debug", to=harness.scratch() / "program.debug")
        self.check(build(), "geometry::", add=debug, place=harness.scratch() / "program",
                   options=("-d", debug.parent))

    def test_minidebuginfo(self):
        harness.need("xz")
        harness.need_build_with("lzma")
        inner = copied(copied(build(), "--strip-debug"), "--only-keep-debug")
        harness.run("xz", "-0", inner)
        self.check(copied(build(), "--strip-all", f"--add-section=.gnu_debugdata={inner}.xz"),
                   "hidden\t")

    def test_dwz(self):
        harness.need("dwz")
        first, second = copied(build()), copied(build())
        harness.run("dwz", "-m", first.with_name("shared"), "-M", "shared", first, second)
        self.check(first, "geometry::")

    def test_split_dwarf(self):
        self.check(build("-gsplit-dwarf"), "geometry::")

    def test_split_dwarf_with_a_part_missing(self):
        """The index has one part, and the files the other or none."""
        program = build("-gsplit-dwarf", "-DPARTIAL")
        first, second = sorted(program.parent.glob("*.dwo"))
        ask = functools.partial(naming.drive, program, code_of(program)[0], *ALL)
        whole = ask().stdout
        first.rename(first.with_suffix(".away"))
        partial = ask().stdout
        self.assertIn(first.name, self.add(program).stderr)
        second.unlink()
        self.assertNotIn(ask().stdout, (partial, whole))
        self.add(program)
        self.assert_same_text(ask("-C", self.dir).stdout, partial)
        first.with_suffix(".away").rename(first)
        self.assert_same_text(ask("-C", self.dir).stdout, whole)
        build_id = harness.build_id(program)
        program.unlink()
        for flags, count in (INLINE, 1), (0, 0):
            said = naming.drive(program, [1, 2], "-C", self.dir, "-b", build_id, "-n", flags).stderr
            self.assertEqual(said.count("was made without a part of its DWARF"), count)

    def test_folded_functions(self):
        harness.need("ld.gold")
        source = harness.scratch() / "twins.c"
        source.write_text("volatile int cell; int main(void) { return 0; }\n" + "".join(
            f"static inline void in_{name}(void) {{ cell++; }}\n"
            f"void {name}(void) {{ in_{name}(); }}\n" for name in ("zebra", "ant", "mole")))
        self.check(build("-ffunction-sections", "-fno-ipa-icf", "-fuse-ld=gold", "-Wl,--icf=all",
                         sources=(source,)), "in_", flags=(0, LINES))

    def test_stripped_go(self):
        harness.need("go")
        program = harness.scratch() / "program"
        source = program.with_suffix(".go")
        source.write_text("package main\nfunc main() { println(1) }\n")
        harness.run("go", "build", "-ldflags=-s -w -B 0x12345678", "-o", program, source,
                    env={"GOTOOLCHAIN": "local", "GOPROXY": "off"})
        self.check(program, "runtime.main\t", step=61)

    def test_thumb(self):
        harness.need_build_with("libiberty")
        harness.need("clang", "ld.lld")
        self.check(harness.compile_program(
            harness.scratch() / "program", "--target=armv7-linux-gnueabihf", "-mthumb", "-O2", "-g",
            "-fno-exceptions", "-nostdlib", "-static", "-fuse-ld=lld", "-Wl,--build-id",
            FIXTURE.with_name("tiny_names.cpp"), compiler="clang"), "shapes::draw")

    def test_no_names(self):
        bare = copied(harness.SOURCE / "testdata/demo", "--strip-all", "-R", ".eh_frame",
                      "-R", ".eh_frame_hdr")
        self.check(bare, "\tstripped")

    def test_replay_in_every_format(self):
        """Repairing the precise samples of the demo needs its code, so that comes first."""
        demo = harness.SOURCE / "testdata/demo"
        samples = harness.scratch() / "perf.data"
        harness.unwcore("replay", "--format", "perf", "-o", samples, demo.with_name("samples.bin"))
        self.add(demo)
        for options in (["script", "--lines"], ["jsonl", "--lines"], ["folded", "--no-demangle"],
                        ["pprof"], ["flamegraph", "--no-inline"]):
            expected, found, without = (
                harness.unwcore("replay", "--format", *options, *more, samples, text=False).stdout
                for more in (["--sysroot", demo.parent], ["--cache-dir", self.dir], []))
            self.assertTrue(found == expected != without, options)

    def test_version_1(self):
        expected, frames = {}, []
        for line in (FIXTURE / "expected.txt").read_text().splitlines():
            address, *frame = re.fullmatch(r"(?:(\w+):| \(inlined by\)) (\w+) at (.*):(\d+)",
                                           line).groups()
            frames = expected.setdefault(int(address, 16), []) if address else frames
            frames.append(frame)
        shutil.copytree(FIXTURE, self.dir, dirs_exist_ok=True)
        found = naming.ask("/gone", expected, "-b", "fedcba9876543210", "-C", self.dir,
                           "-n", INLINE | LINES | MANGLED)
        self.assertEqual(max(map(len, found)), 3)
        for names, frames in zip(found, expected.values(), strict=True):
            self.assertEqual([[name.symbol, name.file, str(name.line)] for name in names], frames)
        self.assertEqual(naming.own_names("/gone", [0x401000], "-b", "fedcba9876543210", "-C",
                                          self.dir), ["shapes::draw"])


class WithFiles(Case):
    """An index in which "hidden" has become "forged" shows which source has been used."""

    @classmethod
    def setUpClass(cls):
        cls.full = build()
        cls.stripped = copied(cls.full, "--strip-all")
        cls.symbols = copied(cls.full, "--strip-debug")
        cls.debug = copied(cls.full, "--only-keep-debug", to=harness.scratch() / "program.debug")
        cls.identity = ("-b", harness.build_id(cls.full))
        cls.hidden = naming.functions(cls.full)["hidden"].start
        cls.gone = harness.scratch() / "program"
        cls.everything = naming.drive(cls.full, code_of(cls.full)[0], *ALL).stdout

    def forge(self, *added):
        self.add(*added)
        index, = self.indexes()
        reseal(index, with_name_forged)
        return index

    def name(self, path, *options):
        return naming.own_names(path, [self.hidden], *self.identity, "-C", self.dir, *options)[0]

    def drive(self, path, *options):
        return naming.drive(path, code_of(self.full)[0], *ALL, *self.identity, "-C", self.dir,
                            *options)

    def test_it_takes_the_place_of_files_that_say_no_more(self):
        self.forge(self.full)
        for path in self.full, self.symbols, self.stripped, self.gone:
            self.assertEqual(self.name(path), "forged")

    def test_it_does_not_hide_a_debug_file(self):
        self.forge(self.symbols)
        self.assertEqual(self.name(self.symbols), "forged")
        self.assertEqual(self.name(self.symbols, "-d", self.debug.parent), "hidden")
        self.assertEqual(self.name(self.full), "hidden")

    def test_it_does_not_hide_rewritten_symbols(self):
        self.add(self.full)
        self.assertEqual(self.name(copied(self.full, "--redefine-sym=hidden=buried")), "buried")

    def test_files_and_indexes_complete_one_another(self):
        """Only the binary names a PLT stub, and only the debug file a static function."""
        addresses = [code_of(self.full)[0][[name.endswith("@plt") for name in naming.own_names(
            self.full, code_of(self.full)[0])].index(True)], self.hidden]
        expected = naming.ask(self.full, addresses, *ALL)
        for added, path, options in [([self.debug], self.stripped, ()),
                                     ([self.stripped], self.gone, ("-d", self.debug.parent)),
                                     ([self.stripped, self.debug], self.gone, ())]:
            self.setUp()
            self.add(*added)
            self.assertEqual(naming.ask(path, addresses, *ALL, *self.identity, "-C", self.dir,
                                        *options), expected)

    def test_the_richer_index_stays(self):
        self.add(self.stripped)
        poor, = self.indexes()
        self.add(self.full)
        rich, = self.indexes()
        inode = rich.stat().st_ino
        self.add(self.stripped, self.symbols, self.debug, self.full)
        self.assertNotEqual(poor, rich)
        self.assertEqual([path.stat().st_ino for path in self.indexes()], [inode])

    def test_another_revision_serves_only_for_what_is_gone(self):
        reseal(self.forge(self.full), with_word(REVISION_AT, 0))
        self.assertEqual(self.name(self.full), "hidden")
        self.assertEqual(self.name(self.gone, "-d", self.debug.parent), "hidden")
        self.assertEqual(self.name(self.stripped), "forged")
        self.assertEqual(self.name(self.gone), "forged")
        self.add(self.full)
        self.assertEqual(self.name(self.gone), "hidden")

    def test_a_later_version_is_left_alone(self):
        index = self.forge(self.full)
        reseal(index, with_word(VERSION_AT, 2))
        self.assertEqual(self.name(self.full), "hidden")
        self.cache("prune")
        self.assertEqual(self.cache("verify").stdout, f"newer\t{index}\n")

    def test_a_binary_without_a_build_id(self):
        plain = copied(self.full, "-R", ".note.gnu.build-id")
        self.assertIn("no build-id", self.add(plain).stderr)
        self.forge(plain)
        for path, name in (plain, "forged"), (copied(plain, "-R", ".comment"), "hidden"):
            self.assertEqual(naming.own_names(path, [self.hidden], "-C", self.dir), [name])

    def test_damage_is_told_and_mended(self):
        self.add(self.full)
        index, = self.indexes()
        whole = index.read_bytes()
        for damaged in whole[:-1], with_word(100, 1)(whole), with_word(len(whole) - 30, 1)(whole):
            index.write_bytes(damaged)
            self.assertEqual(self.cache("verify", status=3).stdout, f"damaged\t{index}\n")
            done = self.drive(self.full)
            self.assert_same_text(done.stdout, self.everything)
            self.assertEqual(done.stderr.count(f"{index} is damaged"), 1)
            self.assertIn(self.name(self.gone), ("", f"program+{self.hidden:#x}"))
            self.add(self.full)
            self.assertEqual(index.read_bytes(), whole)
        index.write_bytes(damaged)
        self.cache("prune")
        self.assertEqual(self.indexes(), [])

    def test_failed_allocations(self):
        self.add(self.full)
        naming.drive(self.gone, [self.hidden, self.hidden + 9], *ALL, *self.identity, "-w",
                     "-C", self.dir)


class Upkeep(Case):
    @harness.only_with("zydis")
    def test_list_and_the_cap(self):
        self.assertIn("1 name index is cached", self.add(build()).stderr)
        index, = self.indexes()
        rules, = self.dir.glob("*/*.rules")
        size = index.stat().st_size
        row, = (line.split("\t") for line in self.cache("list").stdout.splitlines()
                if line.endswith(".names"))
        self.assertEqual((row[0], row[1], row[3], row[5]),
                         (harness.build_id(build()), "names", str(size), "ok"))
        self.assertGreaterEqual(int(row[2]), len(set(naming.functions(build()).values())))
        os.utime(index, (1000, 1000))
        os.utime(rules, (2000, 2000))
        naming.drive(build(), [0], "-C", self.dir)
        os.utime(rules, (2000, 2000))
        self.cache("prune", "--max-size", size)
        self.assertEqual(list(self.dir.glob("*/*")), [index])
        index.with_name(index.name + ".tmp1").touch()
        self.cache("prune", "--max-size", 0)
        self.assertEqual(list(self.dir.glob("*/*")), [])
        done = self.add("--max-size", size - 1, build(), status=1)
        self.assertIn("names are larger", done.stderr)

    def test_only_add_with_names_writes_one(self):
        self.cache("add", build())
        naming.drive(build(), code_of(build())[0], "-C", self.dir)
        self.assertEqual(self.indexes(), [])
        self.cache("list", "--names", status=2)
        self.assertEqual(self.add(__file__, status=1).stderr.count("not an ELF file"), 1)
