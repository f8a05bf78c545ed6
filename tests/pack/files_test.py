# SPDX-License-Identifier: MIT
"""Each kind of file travels in a pack, and no other file does. The samples are built."""
import os
import platform
import shutil
import struct
import subprocess
import time
import zipfile

import builder
import harness
import packing
import spinning
from packing import CODE, PID, in_jit_code, in_library, library

INLINED = ["inner", "outer"]
SECRET = b"-----BEGIN A PRIVATE KEY-----\n"


def id_of(file):
    return bytes.fromhex(harness.build_id(file))


@harness.only_on_x86_64
class Binaries(packing.Case):
    def sample(self, *flags, has_id=True):
        self.file = library(self.origin / "lib/a.so", "outer", *flags)
        return self.save(*in_library(self.rec, self.file, self.file,
                                     build_id=id_of(self.file) if has_id else None))

    def test_without_a_build_id_and_with_another_file_at_the_path(self):
        self.assertEqual(self.travel(self.sample(has_id=False)), [INLINED])
        library(self.file, "stranger")
        self.assertEqual(self.replay(), [INLINED])
        self.assertIn("may be another build", self.messages)
        self.assertTrue(harness.replay(self.pack)[0]["frames"][0]["unverified"])

    def test_a_debug_file_and_its_dwz_file(self):
        harness.need("objcopy", "dwz")
        data, other = self.sample(), library(self.origin / "lib/b.so")
        harness.run("dwz", "-m", self.origin / "common", "-M", self.origin / "common", self.file,
                    other)
        harness.run("objcopy", "--only-keep-debug", self.file, f"{self.file}.debug")
        harness.run("objcopy", "-S", self.file)
        self.assertEqual(self.travel(data), [INLINED])
        self.assertRegex(self.messages, r"1 binary, \d+ KiB\n  1 debug file, .*\n  1 dwz file")

    def test_a_dwo_file(self):
        self.assertEqual(self.travel(self.sample("-gsplit-dwarf")), [INLINED])
        self.assertIn("1 .dwo file", self.messages)

    def test_a_dwp_file(self):
        harness.need("dwp")
        data = self.sample("-gsplit-dwarf", "-gdwarf-4")
        dwo, = self.origin.rglob("*.dwo")
        harness.run("dwp", "-o", f"{self.file}.dwp", dwo)
        dwo.unlink()
        self.assertEqual(self.travel(data), [INLINED])

    def test_entries_of_the_cache_where_the_binary_is_gone(self):
        data, cache = self.sample(), ("--cache-dir", self.origin / "cache")
        harness.unwcore("cache", "add", "--names", *cache, self.file)
        self.file.unlink()
        self.assertEqual(self.travel(*cache, data), [INLINED])

    def test_of_an_archive_only_the_library(self):
        file, archive = library(self.origin / "a.so"), self.origin / "base.apk"
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr("key", SECRET)
            zipped.write(file, "lib/a.so")
        offset = archive.read_bytes().index(b"\x7fELF")
        data = self.save(*in_library(self.rec, file, archive, offset=offset))
        self.assertEqual(self.travel(data), [INLINED])
        self.assertNotIn(SECRET, b"".join(packing.contents(self.pack).values()))

    def test_another_kernels_vdso(self):
        file = library(self.origin / ".debug/[vdso]/00/vdso")
        self.rec = builder.Recording(release="4.19.0")
        data = self.save(*in_library(self.rec, file, "[vdso]"))
        self.assertEqual(self.travel("--sysroot", self.origin, data), [INLINED])

    def test_what_was_missing_stays_so_until_an_option_adds_it(self):
        data = self.sample()
        kept = spinning.place(self.file, harness.scratch() / "a.so")
        self.file.unlink()
        self.assertEqual(self.travel(data), [[None]])
        self.assertIn("not found: a.so", self.messages)
        for place in self.file, spinning.by_id(harness.HOME / ".debug", id_of(kept).hex()):
            self.addCleanup(os.unlink, spinning.place(kept, place))
        spinning.place(kept, self.pack.with_name("a.so"))
        self.assertEqual(self.replay(), [[None]])
        self.assertEqual(self.replay("--debug-dir", kept.parent), [INLINED])
        first, self.pack = self.pack, harness.scratch()
        self.make("--sysroot", "/", first)
        self.assertEqual(self.replay(), [INLINED])

    def test_two_packs_with_one_path_merge_and_compare(self):
        packs = []
        for name in "before", "after":
            file = library(self.origin / "a.so", name)
            self.pack = self.pack.with_name(name)
            self.make(self.save(*in_library(self.rec, file, file)))
            packs.append(self.pack)
        shutil.rmtree(self.origin)
        folded = harness.unwcore("replay", "--format=folded", *packs).stdout
        self.assertEqual(sorted(line.split(";")[-2] for line in folded.splitlines()),
                         ["after", "before"])
        harness.unwcore("diff", *packs)

    def test_a_recorded_path_does_not_name_the_copy(self):
        file = library(self.origin / "a.so")
        odd = spinning.place(file, self.origin / ('a:*?"\\\t\n\xe9' + "x" * 200 + "."))
        data = self.save(*in_library(self.rec, file, f"/../../..{odd}"))
        self.assertEqual(self.travel(data), [INLINED])
        self.assertEqual(os.listdir(self.pack.parent), ["pack"])
        for name in packing.contents(self.pack):
            self.assertRegex(name, r"\A(files/)?[-.A-Za-z0-9_]{1,80}(?<!\.)\Z")


class OtherFiles(packing.Case):
    def write(self, name, data):
        path = self.origin / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def test_kallsyms(self):
        text = builder.KERNEL_TEXT
        symbols = self.write("symbols", f"{text:x} T _text\n{text + 16:x} T schedule\n"
                                        f"{text + 4096:x} T _etext\n")
        data = self.save(self.rec.kernel_mmap(text, 4096, "[kernel.kallsyms]_text", text),
                         self.rec.sample(2, text + 20, misc=builder.KERNEL))
        self.assertEqual(self.travel("--kallsyms", symbols, data), [["schedule"]])

    def test_maps_and_jitdumps_also_of_a_parent(self):
        self.write(f"tmp/perf-{PID}.map", f"{CODE:x} 40 mapped\n")
        load = struct.pack("<2I4Q", 1, 1, CODE, CODE, 64, 0) + b"dumped\0" + bytes(64)
        self.write("jit-7.dump", struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 7, 0, 0)
                   + struct.pack("<IIQ", 0, 16 + len(load), 1) + load)
        data = self.save(*in_jit_code(self.rec), self.rec.fork(3, PID + 1, PID),
                         self.rec.sample(4, CODE + 4, PID + 1),
                         self.rec.mmap(5, 0x1000, 4096, "/jit-7.dump", PID + 2),
                         *in_jit_code(self.rec, PID + 2, 5))
        self.assertEqual(self.travel("--sysroot", self.origin, data),
                         [["mapped"], ["mapped"], ["dumped"]])

    def test_the_map_of_a_pid_namespace_and_not_a_strangers(self):
        self.rec.features = {builder.HOSTNAME: self.rec.string(platform.node())}
        records = in_jit_code(self.rec, when=time.monotonic_ns())
        self.write("tmp/perf-1.map", f"{CODE + (1 << 30):x} 40 stranger\n")
        self.write("tmp/perf-7.map", f"{CODE:x} 40 inner\n")
        self.assertEqual(self.travel("--sysroot", self.origin, self.save(*records)), [["inner"]])
        self.assertNotIn(b"stranger", b"".join(packing.contents(self.pack).values()))

    def test_the_saved_maps_of_two_processes_with_one_pid(self):
        self.rec.features[builder.CLOCK_DATA] = self.rec.pack("IIQQ", 1, 1, 1234, 1)
        for when, name in (1, "first"), (100, "second"):
            self.write(f".debug/unwcore-1/1234/{PID}/{when}.map", f"{CODE:x} 40 {name}\n")
        data = self.save(*in_jit_code(self.rec), self.rec.exit(50, PID), self.rec.fork(99, PID, 1),
                         *in_jit_code(self.rec, when=100))
        self.assertEqual(self.travel(data), [["first"], ["second"]])

    def test_the_maps_of_a_running_container_and_of_an_earlier_process_with_its_pid(self):
        harness.need("unshare", "mount")
        mount = "mount -t tmpfs none /tmp"
        if harness.run("unshare", "-Urm", *mount.split(), status=None).returncode:
            self.skipTest("this machine does not permit namespaces")
        script = f"{mount}; echo {CODE:x} 40 later >/tmp/perf-$$.map; echo; read -r line"
        with subprocess.Popen(["unshare", "-Urm", "sh", "-c", script], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as shell:
            shell.stdout.readline()
            pid = shell.pid
            with open(f"/proc/{pid}/maps") as maps:
                addresses, *_, program = maps.readline().split()
            self.write(f"tmp/perf-{pid}.map", f"{CODE:x} 40 earlier\n")
            self.rec.features = {builder.HOSTNAME: self.rec.string(platform.node())}
            data = self.save(
                *in_jit_code(self.rec, pid), self.rec.exit(50, pid), self.rec.fork(98, pid, 1),
                self.rec.mmap(99, int(addresses.split("-")[0], 16), 4096, program, pid),
                *in_jit_code(self.rec, pid, 100))
            self.assertEqual(self.travel("--sysroot", self.origin, data), [["earlier"], ["later"]])

    def test_this_machines_map_is_not_used(self):
        with open(f"/tmp/perf-{PID + os.getpid()}.map", "x") as stranger:
            self.addCleanup(os.unlink, stranger.name)
            self.make("--sysroot", self.origin,
                      self.save(*in_jit_code(self.rec, PID + os.getpid())))
            stranger.write(f"{CODE:x} 40 stranger\n")
        self.assertEqual(packing.names(harness.unwcore(*packing.JSONL, self.data).stdout),
                         [["stranger"]])
        self.assertEqual(self.replay(), [[None]])

    def test_no_file_is_copied_for_being_named(self):
        key = self.write("key", SECRET)
        core = struct.pack("<16sHHI3QI6H", b"\x7fELF\2\1\1", 4, 62, 1, 0, 0, 0, 0, 64, 56, 0, 64, 0,
                           0)
        self.write("core", core + SECRET)
        self.write("key.dll", b"MZ" + SECRET)
        for name in f"perf-{PID}.map", "jit-1.dump":
            (self.origin / name).symlink_to(key.name)
        records = [self.rec.mmap(1, 0x1000, 4096, "/jit-1.dump", PID), *in_jit_code(self.rec)]
        for page, name in enumerate(("key", "core", "key.dll"), 2):
            records += [self.rec.mmap(3, page << 12, 4096, f"/{name}", PID),
                        self.rec.sample(4, page << 12, PID)]
        self.make("--sysroot", self.origin, self.save(*records))
        self.assertEqual(sorted(packing.contents(self.pack)), ["recording", packing.MANIFEST])
        self.assertNotIn(SECRET[:16], (self.pack / packing.MANIFEST).read_bytes())
        for name in "/core", "/jit-1.dump", f"perf-{PID}.map":
            self.assertRegex(self.messages, f"{name}: .*, so it is not packed")
