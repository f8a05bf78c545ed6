# SPDX-License-Identifier: MIT
"""Split DWARF: against llvm-symbolizer, where its files are sought, and what happens without."""
import functools
import os
import random
import re
import resource
import shutil
import unittest

import builder
import harness
import naming
from dwarf_test import comparable
from naming import INLINE, LINES, MANGLED, ask, code_addresses, functions

PLAIN = naming.PROGRAMS / "plain.c"
SCOPES = naming.PROGRAMS / "scopes.cpp"
EVERYTHING = ("-n", INLINE | LINES | MANGLED)
NO_HOST_FILES = 2


def build(*flags, compiler="gcc", sources=(PLAIN, SCOPES), link=()):
    """FOLDER/program, whose objects and .dwo files are in FOLDER/objects."""
    harness.need(compiler, "g++")
    folder = harness.scratch()
    (folder / "objects").mkdir()
    objects = [f"objects/{source.stem}.o" for source in sources]
    for source, output in zip(sources, objects):
        harness.run(compiler, "-c", "-O2", "-g", "-gsplit-dwarf", *flags, "-o", output, source,
                    cwd=folder)
    harness.run(compiler, "-o", "program", *link, *objects, cwd=folder)
    return folder / "program"


def pack(binary, tool="llvm-dwp"):
    """Replaces the .dwo files by a package. Neither tool of Debian 12 can pack gcc's DWARF 5."""
    harness.need(tool)
    parts = sorted(binary.parent.rglob("*.dwo"))
    harness.run(tool, "-o", f"{binary}.dwp", *parts)
    for part in parts:
        part.unlink()


@functools.cache
def original():
    return build("-gdwarf-4", f"-fdebug-prefix-map={harness.HOME.parent}=/nowhere")


def moved():
    """A copy of a build, which names a compile directory that does not exist."""
    return shutil.copytree(original().parent, harness.scratch() / "build") / "program"


def inlined(binary, *options):
    return {name.symbol for names in ask(binary, code_addresses(original(), 3), "-n",
                                         INLINE, *options) for name in names[:-1]}


def warnings(binary, *options):
    return naming.drive(binary, code_addresses(original()), *EVERYTHING, *options).stderr


def replay(binary, addresses, *options, path=None, **keywords):
    """Runs the command on a sample at each address, whose file offset must equal it."""
    made = builder.Recording()
    recording = harness.scratch() / "perf.data"
    recording.write_bytes(made.file(
        [made.mmap(1, 1 << 20, 1 << 20, str(path or binary),
                   build_id=bytes.fromhex(harness.build_id(binary)))]
        + [made.sample(2, (1 << 20) + address) for address in addresses]))
    return harness.unwcore("replay", "--format", "folded", *options, recording, **keywords)


def by_llvm(binary):
    """The frames at each address of the functions that have inlined calls."""
    addresses = [address for name, (start, size) in functions(binary).items()
                 if re.search("main$|hidden|fetch|geometry|roll", name)
                 for address in range(start & ~1, (start & ~1) + size)]
    return dict(zip(addresses, map(comparable, naming.by_llvm(binary, addresses))))


class AgainstLLVM(unittest.TestCase):
    """llvm-symbolizer 14 loses frames in some split units, so it reads the same code unsplit."""

    def check(self, binary, expected):
        self.assertGreater(max(map(len, expected.values())), 2)
        for address, names in zip(expected, ask(binary, expected, *EVERYTHING)):
            self.assertEqual(comparable(names), expected[address], hex(address))

    def check_builds(self, *variants, **options):
        """Each variant is the tool that packs it afterwards, or None, and then its flags."""
        expected = by_llvm(build("-gno-split-dwarf", **options))
        for packer, *flags in variants:
            with self.subTest(flags=flags):
                binary = build(*flags, **options)
                self.check(binary, expected)
                if packer:
                    pack(binary, packer)
                    self.check(binary, expected)
                if "-fsplit-dwarf-inlining" in flags:  # the skeleton then has the calls too
                    shutil.rmtree(binary.with_name("objects"))
                    self.check(binary, expected)

    def test_gcc(self):
        self.check_builds((None, "-gdwarf-5", "-gz", "-fdebug-types-section"), ("dwp", "-gdwarf-4"))

    def test_clang(self):
        self.check_builds(("llvm-dwp", "-gdwarf-5", "-fdebug-types-section"), compiler="clang")
        self.check_builds((None, "-gdwarf-4", "-gsplit-dwarf=single", "-fsplit-dwarf-inlining"),
                          compiler="clang", sources=[PLAIN])

    def test_several_units_in_one_file(self):
        harness.need("ld.lld")
        link = "-flto", "-O2", "-fuse-ld=lld"
        binary = build("-flto", "-gdwarf-4", compiler="clang", link=link)
        expected = by_llvm(binary)
        harness.run("clang", "-o", "program", *link, "-gsplit-dwarf", "objects/plain.o",
                    "objects/scopes.o", cwd=binary.parent)
        self.check(binary, expected)
        pack(binary)
        self.check(binary, expected)

    def test_arm(self):
        self.check_builds(("llvm-dwp", "-gdwarf-4"), (None, "-gdwarf-5"), sources=[PLAIN],
                          compiler="arm-linux-gnueabihf-gcc")

    def test_rust(self):
        rustc = shutil.which("rustc")
        if not rustc or harness.run(rustc, "-V", status=None, env=os.environ).returncode:
            self.skipTest("rustc is not installed")
        for kind in "unpacked", "packed":
            folder = harness.scratch()
            (folder / "library.rs").write_text(
                (naming.PROGRAMS / "nested.rs").read_text().replace("pub fn", "#[no_mangle] pub fn")
                + "#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }\n")
            harness.run(rustc, "-O", "-g", "--crate-type=cdylib", "-Cpanic=abort", "-o", "library",
                        f"-Csplit-debuginfo={kind}", "library.rs", cwd=folder, env=os.environ)
            self.assertTrue(list(folder.glob("*.dwp" if kind == "packed" else "*.dwo")))
            self.check(folder / "library", by_llvm(folder / "library"))


class Search(unittest.TestCase):
    def assert_found(self, binary, *options):
        self.assertLessEqual({"inner", "geometry::helper"}, inlined(binary, *options))

    def test_a_moved_build(self):
        binary = moved()
        self.assert_found(binary)
        (binary.parent / "bin").mkdir()
        self.assert_found(binary.rename(binary.parent / "bin/program"))

    def test_a_debug_folder(self):
        binary = moved()
        folder = binary.with_name("objects").rename(harness.scratch() / "elsewhere")
        self.assertEqual(inlined(binary), set())
        self.assert_found(binary, "-d", folder)

    def test_a_package_beside_the_debug_file(self):
        binary, folder = moved(), harness.scratch()
        build_id = harness.build_id(binary)
        debug = folder / f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
        debug.parent.mkdir(parents=True)
        pack(binary)
        binary.with_suffix(".dwp").rename(debug.with_suffix(".dwp"))
        harness.run("objcopy", "--only-keep-debug", binary, debug)
        harness.run("strip", binary)
        self.assert_found(binary, "-d", folder)

    def test_each_copy_of_a_binary_has_its_own_files(self):
        for packs in False, True:
            binary = moved()
            if packs:
                pack(binary)
            alone = moved()
            shutil.rmtree(alone.with_name("objects"))
            self.assert_found(binary, "-c", alone)
            self.assertEqual(inlined(alone, "-c", binary), set())

    def test_the_hosts_files_stay_out_of_reach(self):
        binary = build(sources=[PLAIN])
        start, size = functions(binary)["hidden"]
        root, addresses = harness.scratch(), range(start, start + size)
        shutil.copy(binary, root)
        self.assertIn(";inner", replay(binary, addresses).stdout)
        done = replay(binary, addresses, "--sysroot", root, path="/program")
        self.assertIn("hidden", done.stdout)
        self.assertNotIn(";inner", done.stdout)
        self.assertIn(f"{binary.parent}/objects/plain.dwo", done.stderr)
        banned = ask(binary, addresses, "-n", INLINE, "-S", NO_HOST_FILES, "-d", root, "-b",
                     harness.build_id(binary))
        self.assertEqual({name.symbol for names in banned for name in names}, {"hidden"})
        shutil.copytree(binary.parent, root / binary.parent.relative_to("/"))
        self.assertIn(";inner", replay(binary, addresses, "--sysroot", root,
                                       path="/program").stdout)


class Trouble(unittest.TestCase):
    def test_a_bad_file_is_named_and_costs_only_its_own_names(self):
        stale = build("-DBULKY", "-O0", sources=[PLAIN]).with_name("objects") / "plain.dwo"
        good = original().with_name("objects") / "plain.dwo"
        for contents, problem in ((None, r"missing \(/nowhere/\S+/objects/plain.dwo"),
                                  (stale.read_bytes(), "plain.dwo is from another build"),
                                  (good.read_bytes()[:900], "plain.dwo is damaged"),
                                  (b"text", "plain.dwo is not an ELF file")):
            with self.subTest(problem=problem):
                binary = moved()
                dwo = binary.with_name("objects") / "plain.dwo"
                dwo.unlink()
                if contents:
                    dwo.write_bytes(contents)
                self.assertRegex(warnings(binary), rf"\A[^\n]*{problem}[^\n]*\n\Z")
                self.assertEqual(inlined(binary), inlined(original()) - {"inner", "outer"})
                self.assertEqual(inlined(binary, "-d", good.parent), inlined(original()))

    def test_a_stale_package_is_named_once_and_passed_over(self):
        binary, other = moved(), build("-O0", "-gdwarf-4", sources=[PLAIN])
        pack(other)
        shutil.copy(f"{other}.dwp", binary.parent)
        self.assertEqual((inlined(binary), warnings(binary)), (inlined(original()), ""))
        shutil.rmtree(binary.with_name("objects"))
        self.assertRegex(warnings(binary), r"\A[^\n]*program.dwp is from another build[^\n]*\n\Z")

    def test_a_corrupt_package_costs_no_symbol(self):
        generator = random.Random(3)
        binary = moved()
        pack(binary)
        package = binary.with_suffix(".dwp")
        whole, addresses = package.read_bytes(), code_addresses(binary, 5)
        expected = naming.own_names(binary, addresses)
        for _ in range(12):
            data = bytearray(whole)
            for _ in range(generator.choice([2, 30])):
                data[generator.randrange(len(data))] = generator.choice([0, 1, 40, 255])
            package.write_bytes(data)
            blocks = naming.drive(binary, addresses, "-n", INLINE).stdout.split("\n\n")
            self.assertEqual([block.split("\n")[-1].split("\t")[0] for block in blocks[:-1]],
                             expected)

    def test_each_allocation_may_fail(self):
        packed = moved()
        pack(packed)
        for binary in original(), packed:
            done = naming.drive(binary, code_addresses(binary, 29), "-w", *EVERYTHING)
            self.assertGreater(done.stderr.count(": -1\n"), 20)


class ManyUnits(unittest.TestCase):
    """Each has strings enough that they are read as they are needed, and not at once."""
    COUNT = 40
    FILLER = 100000

    @classmethod
    def setUpClass(cls):
        harness.need("gcc", "objcopy")
        folder = harness.scratch()
        (folder / "unit.c").write_text(f"""
            static struct {{ volatile int value, {"x" * cls.FILLER}; }} state;
            static inline __attribute__((always_inline)) void guest_NN(void) {{ state.value++; }}
            void host_NN(void) {{ guest_NN(); }}""")
        harness.run("gcc", "-c", "-O2", "-g", "-gdwarf-5", "-gsplit-dwarf", "-o", "unit_NN.o",
                    "unit.c", cwd=folder)
        harness.run("objcopy", "--dump-section", ".debug_info=info", "unit_NN.o", cwd=folder)
        dwo_id = (folder / "info").read_bytes()[12:20]
        for suffix in ".o", ".dwo":
            model = (folder / f"unit_NN{suffix}").read_bytes()
            for number in range(cls.COUNT):
                (folder / f"unit_{number:02}{suffix}").write_bytes(
                    model.replace(b"_NN", b"_%02d" % number).replace(dwo_id, b"%08d" % number))
        cls.binary = harness.compile_program(folder / "library", "-shared", "-Wl,--build-id",
                                             *folder.glob("unit_[0-9]*.o"))
        cls.starts = [symbol.start for name, symbol in sorted(functions(cls.binary).items())
                      if name.startswith("host_")]

    def test_few_descriptors_and_little_memory_are_held(self):
        done = naming.drive(self.binary, self.starts * 2, "-m", *EVERYTHING, preexec_fn=lambda:
                            resource.setrlimit(resource.RLIMIT_NOFILE, (12, 12)))
        self.assertEqual(re.findall(r"guest_(\d+)", done.stdout),
                         [f"{number:02}" for number in range(self.COUNT)] * 2)
        charged = int(done.stderr.split()[0])
        self.assertGreater(charged, self.COUNT * 8192)
        self.assertLess(charged, self.COUNT * self.FILLER / 2)

    def test_missing_files_do_not_flood_the_summary(self):
        root = harness.scratch()
        shutil.copy(self.binary, root)
        said = replay(self.binary, self.starts, "--sysroot", root, path="/library").stderr
        self.assertEqual(re.findall(r"unit_(\d+).dwo", said), ["00", "01", "02", "03"])
        self.assertIn(f"{self.COUNT - 4} more warnings", said)
