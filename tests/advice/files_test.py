# SPDX-License-Identifier: MIT
"""Advice on build-ids, on missing files and on code without tables."""
import re
import shutil

import advised
import builder
import harness
import spinning
from advised import ends_in_leaf, options_in, record, stacks, summary

UNVERIFIED = "unverified, for want of a build-id"


def own_copy():
    """A build that no other test leaves in perf's cache."""
    return spinning.place(stacks("-Wl,--build-id=uuid"), harness.scratch().resolve() / "bin/stacks")


class BuildIds(advised.Case):
    """Newer versions of perf are made to note build-ids as the older ones do."""

    @classmethod
    def setUpClass(cls):
        harness.need("perf")
        version = tuple(map(int, harness.run("perf", "version").stdout.split()[2].split(".")[:2]))
        cls.old_way = ["--no-buildid-mmap"] * (version >= (6, 17))

    def follow(self, *flags):
        """The flags for the next recording, after one that has no build-ids."""
        advice = advised.advice_after(UNVERIFIED, summary(
            record(stacks(), "small", flags=[*self.old_way, *flags])))
        wanted, _, unwanted = advice.partition("without ")
        return [flag for flag in [*self.old_way, *flags] if flag not in unwanted.split()
                ] + re.findall(r"--[a-z-]+", wanted)

    def test_the_advised_recording_outlives_a_rebuild(self):
        flags = [flag for flag in self.follow("--no-buildid") if flag != "--no-buildid"]
        program, home = own_copy(), {"HOME": str(harness.scratch())}
        again = record(program, "small", flags=flags, fills_cache=True, env=home)
        program.unlink()
        shutil.copy(stacks(), program)
        done = harness.unwcore("replay", "--format", "folded", again, env=home)
        self.assertNotIn(UNVERIFIED, done.stderr)
        self.assertIn(";main;below;leaf ", done.stdout)

    def test_a_compressed_recording(self):
        if not builder.has_zstd():
            self.skipTest("built without zstd")
        self.assertNotIn(UNVERIFIED, summary(record(stacks(), "small", flags=self.follow("-z"))))

    def test_each_recorder(self):
        program = stacks("-Wl,-z,noseparate-code")
        entry = advised.CODE + int.from_bytes(program.read_bytes()[24:28], "little") % 4096
        mmap, every = "record with --buildid-mmap", "record with --buildid-all"
        older = "record with --buildid-all into one file, without -z"
        for command, header, advice in (
                ("perf record ./app", {}, every),
                ("perf record -e cycles -o z.data tar -z -o -", {}, every),
                ("perf record --call-graph dwarf -- app --buildid-all", {}, every),
                ("perf record --call-graph dwarf -o - ./app", {}, mmap),
                ("perf record -e x --filter a > 1 -qz ./app", {}, mmap),
                ("perf record --switch-output=1s --buildid-all", {}, mmap),
                ("perf record -z", {"version": "5.10.179"}, older),
                ("perf record -z", {"release": "5.4.0-42-generic"}, older),
                ("perf record ./app", {"version": "6.18.3"}, every),
                ("perf record ./app", {"version": "6.19.0"}, mmap),
                ("/usr/bin/perf", {"version": "7.2.13"}, mmap),
                ("/usr/bin/perf", {"version": "7.2.13", "release": "5.4.0"}, older),
                ("perf record --no-buildid", {}, f"{every}, without --no-buildid"),
                ("perf record -z --no-buildid-mmap", {"version": "7.2"},
                 "record without --no-buildid-mmap"),
                ("perf record --buildid-all ./app", {}, ""),
                ("perf record --buildid-mmap ./app", {}, ""),
                ("simpleperf record -g ./app", {}, "")):
            event = builder.Event(builder.DWARF,
                                  flags=[18, 20] + [34] * (" --buildid-mmap" in command))
            recording = advised.made_by(command, event, **header)
            path = builder.save(recording.file([
                recording.mmap(1, advised.CODE, 4096, str(program)),
                recording.sample(2, entry, stack=bytes(16), regs=advised.regs(entry))]))
            self.assertEqual(advised.advice_after(UNVERIFIED, summary(path)), advice, command)


class MissingFiles(advised.Case):
    def moved_away(self, *flags):
        """A recording, and a tree that holds its program alone."""
        program, root = own_copy(), harness.scratch()
        recording = harness.record(harness.scratch() / "perf.data", program, "small",
                                   flags=["-N", *flags], env={"HOME": str(harness.scratch())})
        self.kept = spinning.place(program, spinning.under(root, program))
        program.unlink()
        return recording, root

    def test_a_recorded_build(self):
        recording, root = self.moved_away()
        cache, empty = harness.scratch(), harness.scratch()
        spinning.place(self.kept, spinning.by_id(cache, harness.build_id(self.kept)))
        cause = self.commonest(recording, env={"HOME": str(empty)})
        self.assertIn("--sysroot, --buildid-dir", cause.advice)
        self.assertIn(";main;below;leaf ", harness.unwcore("replay", "--format", "folded",
                                                           "--sysroot", root, recording).stdout)
        self.assertEqual(ends_in_leaf(recording, "--buildid-dir", cache), {"complete"})
        self.assertEqual(self.commonest("--buildid-dir", empty, recording).advice,
                         "copy them beside the recording")
        shutil.copy(self.kept, recording.parent)
        self.assertEqual(ends_in_leaf(recording, "--buildid-dir", empty), {"complete"})

    def test_without_a_build_id_only_a_sysroot_helps(self):
        recording = advised.made_by("perf record -z")
        program = stacks("-Wl,-z,noseparate-code")
        entry = advised.CODE + int.from_bytes(program.read_bytes()[24:28], "little") % 4096
        path = builder.save(recording.file([
            recording.mmap(1, advised.CODE, 4096, "/opt/gone"),
            recording.sample(2, entry, stack=bytes(16), regs=advised.regs(entry))]))
        root = harness.scratch()
        self.assertEqual(self.commonest(path).advice, "give a tree of them with --sysroot")
        self.assertEqual(self.commonest("--sysroot", root, path).advice,
                         "put them at their paths in the sysroot")
        spinning.place(program, root / "opt/gone")
        self.assertNotIn("no-binary", summary("--sysroot", root, path))
        (root / "opt/gone").write_text("Not a program.\n" * 400)
        self.assert_no_advice(self.commonest("--sysroot", root, path), "no-binary", "not an ELF")

    def test_a_file_that_is_refused_is_not_called_missing(self):
        harness.need("perf")
        program = spinning.place(stacks("-Wl,--build-id=none"),
                                 harness.scratch().resolve() / "bin/stacks")
        recording = harness.record(harness.scratch() / "perf.data", program, "small", flags=["-N"])
        copy = shutil.copy(program, harness.scratch())

        def check():
            cause = self.commonest(recording)
            self.assertIn("found but refused", cause.why)
            self.assertIn("--sysroot /,", cause.advice)
            self.assertEqual(ends_in_leaf(recording, "--sysroot", "/"), {"complete"})

        program.rename(harness.scratch() / "keeps-the-inode")
        shutil.copy(copy, program)
        check()
        program.unlink()
        shutil.copy(copy, recording.parent)
        check()

    def test_the_vdso_of_another_machine(self):
        program = stacks("-Wl,-z,noseparate-code")
        entry = advised.CODE + int.from_bytes(program.read_bytes()[24:28], "little") % 4096
        build_id, cache = harness.build_id(program), harness.scratch()
        recording = advised.made_by("perf record")
        path = builder.save(recording.file([
            recording.mmap(1, advised.CODE, 4096, "[vdso]", build_id=bytes.fromhex(build_id)),
            recording.sample(2, entry, stack=bytes(16), regs=advised.regs(entry))]))
        cause = self.commonest(path, env={"HOME": str(harness.scratch())})
        self.assertIn("vdso is missing", cause.why)
        spinning.place(program, spinning.by_id(cache, build_id) / "vdso")
        self.assertIn("100.0% complete", summary(*options_in(cause.advice), cache, path))


@harness.only_on_x86_64
class NoTables(advised.Case):
    @harness.only_with("zydis")
    def test_code_that_cannot_be_analysed(self):
        source = harness.SOURCE / "tests/advice/opaque.c"
        program = harness.scratch() / "opaque"
        flags = ["-O2", "-fno-asynchronous-unwind-tables"]
        cause = self.commonest(record(harness.compile_program(program, *flags, source)))
        self.assertEqual((cause.reason, cause.why),
                         ("no-rule", "code in opaque has no unwind table"))
        flags.append(options_in(cause.advice.split(",")[0])[0])
        self.assertEqual(ends_in_leaf(record(harness.compile_program(program, *flags, source))),
                         {"complete"})
