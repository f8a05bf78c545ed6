# SPDX-License-Identifier: MIT
"""Kernel inline frames and lines, from tiny stand-ins for vmlinux and a module.

The truth for a module is that of the linker, which is told where the kernel puts each section.
"""
import functools
import gzip
import json
import lzma
import pathlib
import re
import struct
import unittest

import builder
import debuginfod_server
import harness
import naming

SOURCE = harness.SOURCE / "tests/names/kernel/stand_in.c"
LINKED, BOOTED, LOADED = 0xffffffff81000000, 0xffffffffa5e00000, 0xc0400000
RELEASE = "/lib/modules/6.1.0"
KERNEL, MODULE = "[kernel.kallsyms]", RELEASE + "/kernel/fs/stand-in.ko.xz"
TARGETS = "x86_64-linux-gnu", "aarch64-linux-gnu", "thumbv7-linux-gnueabihf"
NO_HOST_FILES = 2
SURE = "schedule", "__do_sys_getpid", "complain"


def put(folder, name, data):
    path = pathlib.Path(folder) / name.lstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def saved(data, name="file"):
    return put(harness.scratch(), name, data)


def compiled(target, *flags):
    harness.need("ld.lld", "llvm-objcopy")
    return harness.compile_program(harness.scratch() / "stand_in.o", "-c", "-g", "-O1", SOURCE,
                                   "-fno-pic", "-fno-asynchronous-unwind-tables", "-target", target,
                                   *flags, compiler="clang")


def link(source, sections, *flags):
    output = harness.scratch() / "linked"
    script = saved(f"SECTIONS {{ {sections} .notes : {{ *(.note.*) }} .modinfo : {{}} }}".encode())
    harness.run("ld.lld", "-T", script, "-o", output, source, "--unresolved-symbols=ignore-all",
                *flags)
    return output


def objcopy(source, *flags):
    output = harness.scratch() / "copy"
    harness.run("llvm-objcopy", *flags, source, output)
    return output


class Code:
    """What a linked file says of each address of its functions, `slide` bytes further on."""

    def __init__(self, linked, slide=0):
        self.functions = naming.functions(linked)
        vaddrs = {name: range(start & ~1, (start & ~1) + size, 2)
                  for name, (start, size) in self.functions.items()}
        every = sorted({vaddr for each in vaddrs.values() for vaddr in each})
        self.truth = {vaddr + slide: [name for name, _, _ in frames[:-1]]
                      + [line for _, _, line in frames]
                      for vaddr, frames in zip(every, naming.by_llvm(linked, every))}
        self.addresses = {name: [vaddr + slide for vaddr in each] for name, each in vaddrs.items()}
        self.listing = harness.run("llvm-nm", "-n", linked).stdout.splitlines()

    def expected(self, names):
        return [(name, self.truth[addr]) for name in names for addr in self.addresses[name]]

    def within(self, names):
        return [addr for name in names for addr in self.addresses[name]]

    def kallsyms(self, slide=0, owner=""):
        return saved("".join(f"{(int(address, 16) & ~1) + slide:x} {kind} {name}{owner}\n"
                             for address, kind, name in
                             (line.split() for line in self.listing if line[0] != " ")
                             if name != "start_up").encode())


@functools.cache
def vmlinux(padding=0):
    """Some padding makes another build."""
    return link(kernel_object(),
                f". = {LINKED:#x}; .text : {{ _text = .; _stext = .; . += {padding}; *(.text) "
                "*(.text.unlikely) . = ALIGN(256); _etext = .; } .init.text : { *(.init.text) }",
                "--build-id=sha1", "-e", "schedule")


@functools.cache
def kernel_object():
    return compiled(TARGETS[0], "-mcmodel=kernel")


@functools.cache
def kernel_code():
    return Code(vmlinux(), BOOTED - LINKED)


@functools.cache
def module(target=TARGETS[0]):
    output = harness.scratch() / "stand-in.ko"
    harness.run("ld.lld", "-r", "--build-id=sha1", "-o", output, compiled(target, "-DMODULE"))
    return output


@functools.cache
def module_code(target=TARGETS[0], order=".text .text.unlikely .exit.text .noinstr.text"):
    sections = "".join(f"{name} : {{ *({name}) }} " for name in order.split())
    return Code(link(module(target), f". = {LOADED:#x}; {sections} . += 0x100000; "
                     ".init.text : { *(.init.text) } .bss : { *(.bss) }", "-e", "schedule"))


@functools.cache
def id_of(image):
    return bytes.fromhex(harness.build_id(image))


def replay(path, image, addresses, *options, folder=None, env=None):
    """For each address its function, with its inlined calls and lines; and the warnings."""
    rec = builder.Recording()
    if image:
        rec.features[builder.BUILD_IDS] = rec.build_id(path, id_of(image), builder.KERNEL)
    mapping = (rec.kernel_mmap(BOOTED, 0x100000, KERNEL + "_text", BOOTED) if path == KERNEL
               else rec.kernel_mmap(LOADED, 0x200000, path))
    data = rec.file([mapping] + [rec.sample(5, addr, misc=builder.KERNEL) for addr in addresses])
    done = harness.unwcore("replay", "--format", "jsonl", "--lines", *options,
                           put(folder or harness.scratch(), "perf.data", data), env=env)
    chains = [json.loads(line)["frames"] for line in done.stdout.splitlines()]
    return ([(frames[-1].get("symbol"), [frame["symbol"] for frame in frames[:-1]]
              + [frame.get("line", 0) for frame in frames]) for frames in chains],
            [line.strip() for line in done.stderr.splitlines()
             if "unwcore-test-" in line and " explain " not in line])


def without_lines(names):
    return [(name, [0]) for name, _ in names]


class Vmlinux(unittest.TestCase):
    NAMES = "schedule", "__a", "complain"

    def setUp(self):
        self.expected = kernel_code().expected(self.NAMES)

    def replay(self, *options, **keywords):
        return replay(KERNEL, keywords.pop("image", vmlinux()), kernel_code().within(self.NAMES),
                      *options, **keywords)

    def test_alone_and_with_the_kallsyms_of_any_boot(self):
        self.assertIn(["step", "step_twice"], [source[:2] for _, source in self.expected])
        self.assertEqual(self.replay("--vmlinux", vmlinux()), (self.expected, []))
        for slide in BOOTED - LINKED, 0x200000:
            kallsyms = kernel_code().kallsyms(slide)
            self.assertEqual(self.replay("--vmlinux", vmlinux(), "--kallsyms", kallsyms),
                             (self.expected, []))
        self.assertEqual(self.replay("--kallsyms", kallsyms)[0], without_lines(self.expected))

    def test_places(self):
        hex_id = id_of(vmlinux()).hex()
        by_id = f".build-id/{hex_id[:2]}/{hex_id[2:]}"
        for option, place in [("--sysroot", "usr/lib/debug/boot/vmlinux-6.1.0"),
                              ("--sysroot", f"usr/lib/debug{RELEASE}/vmlinux"),
                              ("--sysroot", f"usr/lib/debug/{by_id}.debug"),
                              ("--sysroot", f"{RELEASE}/build/vmlinux"),
                              ("--sysroot", "boot/vmlinux-6.1.0.gz"),
                              ("--buildid-dir", f"{by_id}/elf"),
                              ("--debug-dir", "vmlinux"),
                              ("--debug-dir", "usr/lib/debug/boot/vmlinux-6.1.0"),
                              (None, "vmlinux")]:
            with self.subTest(place):
                folder, data = harness.scratch(), vmlinux().read_bytes()
                put(folder, place, gzip.compress(data) if place.endswith(".gz") else data)
                put(folder, "boot/vmlinux-5.10.0", vmlinux(48).read_bytes())
                self.assertEqual(self.replay(option, folder) if option
                                 else self.replay(folder=folder), (self.expected, []))

    def test_from_debuginfod(self):
        url = debuginfod_server.serve(saved(vmlinux().read_bytes()).parent, id_of(vmlinux()).hex(),
                                      self.addCleanup, ["debuginfo"])
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(harness.scratch())}
        self.assertEqual(self.replay(env=env), (self.expected, []))

    def test_another_build_is_never_used(self):
        unnamed = [(None, [0])] * len(self.expected)
        other = saved(vmlinux(48).read_bytes(), "vmlinux")
        self.assertEqual(self.replay("--debug-dir", other.parent), (unnamed, []))
        self.assertEqual(self.replay("--debug-dir", other.parent, image=None), (unnamed, []))
        names, [warning] = self.replay("--vmlinux", other)
        self.assertEqual(names, unnamed)
        self.assertIn(f"but {other} has {id_of(other).hex()}", warning)

    def test_without_a_recorded_id_the_users_word_counts(self):
        names, [warning] = self.replay("--vmlinux", vmlinux(), image=None)
        self.assertEqual(names, self.expected)
        self.assertIn("may be another build", warning)

    def test_the_image_overrules_another_kernels_kallsyms(self):
        kallsyms = saved(f"{BOOTED:x} T _text\n{BOOTED:x} T other\n{BOOTED + 512:x} T _etext\n"
                         .encode())
        names, [warning] = self.replay("--vmlinux", vmlinux(), "--kallsyms", kallsyms)
        self.assertEqual(names, self.expected)
        self.assertIn(f"{kallsyms}: it is of another build", warning)

    def test_from_the_caller(self):
        addr = next(addr for addr, source in kernel_code().truth.items() if source[0] == "step")
        for role in 0, 1:
            for way, expected in ("find", "step step 1"), ("supply", "no-kallsyms step step 2"):
                done = harness.run(harness.BUILD / "tests/names/supply_kernel", way, role,
                                   vmlinux(), id_of(vmlinux()).hex(), addr - BOOTED)
                self.assertEqual(done.stdout.split(), expected.split())

    def test_from_an_index(self):
        cache = "--cache-dir", harness.scratch()
        harness.unwcore("cache", "add", "--names", *cache, vmlinux())
        self.assertEqual(self.replay(*cache, "--kallsyms", kernel_code().kallsyms())[0],
                         self.expected)
        self.assertEqual([source for _, source in self.replay(*cache)[0]],
                         [source for _, source in self.expected])


class Module(unittest.TestCase):
    def replay(self, data, *options, names=SURE, place="stand-in.ko", option="--debug-dir"):
        folder = harness.scratch()
        put(folder, place, data)
        return replay(MODULE, module(), module_code().within(names), option, folder, *options)

    def test_each_cpu(self):
        for target in TARGETS:
            with self.subTest(target):
                code = module_code(target)
                self.assertEqual(replay(MODULE, module(target), code.within(SURE), "--debug-dir",
                                        module(target).parent), (code.expected(SURE), []))

    def test_places_and_forms(self):
        plain = module().read_bytes()
        debug = objcopy(module(), "--only-keep-debug", "--compress-debug-sections").read_bytes()
        stem = MODULE.removesuffix(".xz")
        forms = [(MODULE, lzma.compress(plain)), (stem + ".gz", gzip.compress(plain)),
                 (f"usr/lib/debug{stem}", plain), (f"usr/lib/debug/usr{stem}.debug", debug),
                 (f"{RELEASE}/build/fs/stand-in.ko", plain)]
        if builder.has_zstd():
            frame = b"\x28\xb5\x2f\xfd\x00\x38" + (len(plain) << 3 | 1).to_bytes(3, "little")
            forms.append((stem + ".zst", frame + plain))
        for place, data in forms:
            with self.subTest(place):
                if place.endswith(".xz"):
                    harness.need_build_with("lzma")
                self.assertEqual(self.replay(data, place=place, option="--sysroot"),
                                 (module_code().expected(SURE), []))

    def test_the_recorded_path_is_a_host_file(self):
        for store_flags, name in (0, "schedule"), (NO_HOST_FILES, ""):
            self.assertEqual(naming.own_names(module(), [LOADED], "-S", store_flags, "-A", LOADED,
                                              "-b", id_of(module()).hex(), "-k", saved(b"")),
                             [name])

    def test_an_installed_module_stays_compressed_if_kallsyms_has_its_names(self):
        hex_id, cache = id_of(module()).hex(), harness.scratch()
        installed = saved(lzma.compress(module().read_bytes())[:-40], "stand-in.ko.xz")
        arguments = str(installed), module(), module_code().within(SURE), "--buildid-dir", cache
        self.assertIn("cannot decompress", *replay(*arguments)[1])
        put(cache, f"{KERNEL}/{hex_id}", module_code().kallsyms(0, "\t[stand_in]").read_bytes())
        self.assertEqual(replay(*arguments), (without_lines(module_code().expected(SURE)), []))

    def test_code_whose_place_is_in_doubt_needs_kallsyms(self):
        names, _ = self.replay(module().read_bytes(), names=["unload", "enter"])
        self.assertEqual({name for name, _ in names}, {None})
        every = (*SURE, "enter")
        for code in module_code(), module_code(order=".text .text.unlikely .noinstr.text"):
            self.assertEqual(replay(MODULE, module(), code.within(every), "--debug-dir",
                                    module().parent, "--kallsyms",
                                    code.kallsyms(0x7000, "\t[stand_in]")),
                             (code.expected(every), []))

    def test_an_unexpected_layout_gives_no_lines(self):
        code = module_code(order=".text.unlikely .text")
        names, [warning] = replay(MODULE, module(), code.within(SURE), "--debug-dir",
                                  module().parent, "--kallsyms", code.kallsyms(0, "\t[stand_in]"))
        self.assertEqual(names, without_lines(code.expected(SURE)))
        self.assertIn("does not agree with", warning)

    def test_damage_costs_only_what_it_touches(self):
        data, expected = bytearray(module().read_bytes()), module_code().expected(SURE)
        names, [warning] = self.replay(lzma.compress(data)[:-40], place="stand-in.ko.xz")
        self.assertEqual({name for name, _ in names}, {None})
        self.assertIn("stand-in.ko.xz: cannot decompress", warning)
        headers = harness.run("readelf", "-SW", module()).stdout
        table = re.search(r"\.rela\.debug_info +RELA +\w+ (\w+)", headers)[1]
        struct.pack_into("<Q", data, int(table, 16), 1 << 40)
        names, [warning] = self.replay(data)
        self.assertEqual(names, without_lines(expected))
        self.assertIn("stand-in.ko: its DWARF cannot be relocated", warning)

    def test_from_an_index(self):
        cache = "--cache-dir", harness.scratch()
        harness.unwcore("cache", "add", "--names", *cache, module())
        for options in [], ["--kallsyms", module_code().kallsyms(0, "\t[stand_in]")]:
            self.assertEqual(replay(MODULE, module(), module_code().within(SURE), *cache, *options),
                             (module_code().expected(SURE), []))

    def test_each_allocation_may_fail(self):
        packed = saved(gzip.compress(module().read_bytes()), "stand-in.ko.gz")
        self.assertEqual(naming.own_names(MODULE, [LOADED], "-w", "-n", naming.INLINE, "-A", LOADED,
                                          "-b", id_of(module()).hex(), "-d", packed.parent,
                                          "-k", module_code().kallsyms(0, "\t[stand_in]")),
                         ["schedule"])
