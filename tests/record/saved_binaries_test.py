# SPDX-License-Identifier: MIT
"""`unwcore record` saves binaries, the vdso and kernel symbols while they exist."""
import os
import pathlib
import re
import resource
import struct
import unittest

import harness
import recorder
import saving
import spinning

OUTPUTS = ("perf.data", "live.jsonl")
NO_ID = "-Wl,--build-id=none"


def build(*flags):
    return spinning.build(harness.scratch().resolve() / "spin", *flags)


def entry(cache, program, name="elf"):
    return spinning.by_id(cache, harness.build_id(program)) / name


class Case(spinning.Case):
    def assert_names(self, recording, path):
        samples = [sample for sample in recording.samples() if sample["frames"]
                   and (sample["frames"][0].get("module") or "").startswith(str(path))]
        return self.assert_unwinds((samples, recording.done.stderr))


class Binaries(Case):
    @classmethod
    def setUpClass(cls):
        cls.program = build()

    def record_copy(self, script, *arguments, source=None, **options):
        """The script gets a copy of the program as $0."""
        path = spinning.place(source or self.program, harness.scratch().resolve() / "spin")
        return saving.Recording("sh", "-ec", saving.AWAIT + script, path, *arguments,
                                **options), path

    def test_a_program_that_is_deleted_when_it_ends(self):
        for name in OUTPUTS:
            with self.subTest(name):
                self.assert_names(*self.record_copy('"$0"; saved "*/spin/*/elf"; rm "$0"',
                                                    name=name))

    def test_a_program_that_was_deleted_before_it_began(self):
        path = spinning.place(saving.compiler(), harness.scratch() / "compiler")
        recording = saving.CompilerRecording(
            "sh", "-c", 'exec 3<"$0"; rm "$0"; exec /proc/self/fd/3 dump mine', path)
        self.assertIn("count_down", saving.leaves(recording.replay()))

    def test_a_program_that_is_overwritten_and_run_again(self):
        other = build("-DPAD=4096")
        for name in OUTPUTS:
            with self.subTest(name):
                recording, path = self.record_copy(
                    '"$0"; saved "*/spin/*/elf"; cat "$1" >"$0"; "$0"', other, name=name)
                hot = self.assert_names(recording, path)
                self.assertEqual(len({sample["pid"] for sample in hot}), 2)
                for program in self.program, other:
                    self.assertEqual(entry(recording.cache, program).read_bytes(),
                                     program.read_bytes())

    def test_a_program_without_a_build_id(self):
        source = build(NO_ID)
        for name in OUTPUTS:
            with self.subTest(name):
                self.assert_names(*self.record_copy('"$0"; saved "*.elf"; rm "$0"', source=source,
                                                    name=name))

    def test_two_builds_without_ids_in_one_inode_are_not_mistaken_for_each_other(self):
        recording, _ = self.record_copy('"$0"; saved "*.elf"; cat "$1" >"$0"; "$0"',
                                        build(NO_ID, "-DPAD=4096"), source=build(NO_ID))
        self.assertEqual(list(recording.cache.rglob("*.elf")), [])

    def test_perf_reads_the_cache(self):
        harness.need("perf")
        recording, path = self.record_copy('exec "$0"')
        path.unlink()
        report = harness.run("perf", "--buildid-dir", recording.cache, "script", "-F", "ip,sym",
                             "--no-inline", "-i", recording.output).stdout
        self.assertRegex(report, r" leaf\n.* mid\n.* main\n")

    def test_an_entry_is_kept_unless_it_is_spoilt_stripped_or_a_link(self):
        harness.need("strip")
        cache = saving.Recording(self.program).cache
        copy = entry(cache, self.program)
        before = copy.stat()
        saving.Recording(self.program, cache=cache)
        self.assertEqual((copy.stat().st_ino, copy.stat().st_ctime_ns),
                         (before.st_ino, before.st_ctime_ns))
        for script in ('truncate -s 999 "$0"', 'strip "$0"', 'ln -f "$1" "$0"'):
            with self.subTest(script):
                harness.run("sh", "-c", script, copy, self.program)
                saving.Recording(self.program, cache=cache)
                self.assertEqual(copy.read_bytes(), self.program.read_bytes())
                self.assertFalse(copy.samefile(self.program))
                self.assertEqual(os.listdir(copy.parent), ["elf"])

    def test_only_the_owner_can_read_the_copies(self):
        cache = saving.Recording(self.program, cache=harness.scratch() / "a" / "b", umask=0).cache
        self.assertEqual(cache.stat().st_mode & 0o777, 0o700)
        self.assertEqual({path.stat().st_mode & 0o777 for path in cache.rglob("*")
                          if path.is_file()}, {0o600})

    def test_the_vdso_is_saved_and_recorded_by_its_build_id(self):
        if "[vdso]" not in pathlib.Path("/proc/self/maps").read_text():
            self.skipTest("this kernel has no vdso")
        recording = saving.Recording(self.program)
        image, = recording.cache.glob("[[]vdso]/*/vdso")
        self.assertEqual(image.parent.name, harness.build_id(image))
        self.assertIn(bytes.fromhex(image.parent.name), recording.output.read_bytes())

    def test_a_cache_that_fails_gets_one_warning_and_the_recording_goes_on(self):
        blocked = harness.scratch() / "file"
        blocked.touch()
        recording, path = self.record_copy(
            '"$0"; until ls -l /proc/$PPID/fd | grep -qF "$0"; do sleep 0.01; done; rm "$0"',
            cache=blocked, name="live.jsonl")
        self.assert_names(recording, path)
        self.assertEqual(recording.done.stderr.count(f"cannot save files in {blocked}: Not a"), 1)
        _, done = recorder.record(self.program, env={"HOME": ""})
        self.assertEqual(done.stderr.count("HOME is not set"), 1)

    def test_a_full_cache_is_left_with_no_part_of_a_file(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (200000, 200000))

        recording = saving.Recording(self.program, preexec_fn=limit)
        self.assertEqual(recording.done.stderr.count("File too large"), 1)
        self.assertLessEqual({path.name for path in recording.cache.rglob("*") if path.is_file()},
                             {"elf", "vdso"})
        self.assertEqual(list(recording.cache.rglob("libc.so*/*/*")), [])


class Containers(Case):
    def record(self, script, *files, **options):
        """The script runs in a folder that only the container has, with copies of the files."""
        saving.need_namespaces()
        folder = harness.scratch().resolve()
        return saving.Recording(
            *saving.CONTAINER, "sh", "-ec", saving.AWAIT
            + 'mount -t tmpfs none "$0"; cp "$@" "$0"; cd "$0"; ' + script, folder, *files,
            **options), folder

    def test_binaries_with_and_without_ids(self):
        for flags, name in ((), "perf.data"), ((), "live.jsonl"), ((NO_ID,), "perf.data"):
            with self.subTest(flags=flags, name=name):
                self.assert_names(*self.record('./spin; saved "*/spin/*/elf" "*.elf"',
                                               build(*flags), name=name))

    def test_a_separate_debug_file(self):
        harness.need("objcopy")
        program = build(*spinning.DEBUG_FRAME_ONLY)
        debug = program.with_name("spin.dbg")
        harness.run("objcopy", "--only-keep-debug", program, debug)
        harness.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
        for name in OUTPUTS:
            with self.subTest(name):
                self.assert_names(*self.record('./spin; saved "*/debug"', program, debug,
                                               name=name))

    def test_a_process_that_has_gone_before_its_records_are_read(self):
        """The recorder is stopped from before the program starts until the container has ended."""
        saving.need_namespaces()
        recorder.need_perf_events()
        program, folder, cache = build(), harness.scratch().resolve(), harness.scratch()
        marker = spinning.place(build("-DPAD=8"), harness.scratch() / "marker")
        inside = (saving.AWAIT + 'mount -t tmpfs none "$0"; cp "$1" "$0"; "$2"; '
                  'saved "*/marker/*/elf"; kill -STOP $RECORDER; "$0/spin"')
        saving.Recording("sh", "-c", 'RECORDER=$PPID "$@"; kill -CONT $PPID', "sh",
                         "unshare", "--map-root-user", "--mount", "sh", "-ec", inside, folder,
                         program, marker, cache=cache, flags=(*saving.USER_MODE, "-F", 9))
        self.assertEqual(entry(cache, program).read_bytes(), program.read_bytes())


class Kernel(unittest.TestCase):
    def test_frames_are_named_from_the_symbols_of_another_boot(self):
        def kernel_names(recording):
            return [frame.get("symbol") for sample in recording.replay()
                    for frame in sample["frames"] if frame["method"] == "kernel"
                    and "kallsyms" in (frame.get("module") or "")]

        def move(line):
            return f"{int(line[1], 16) + 0x1200000:016x} {line[2]} saved_{line[3]}"

        recording = saving.Recording("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=500",
                                     flags=())
        names = kernel_names(recording)
        if not any(names):
            self.skipTest("this machine does not permit perf to record that")
        copy, = recording.cache.glob(".build-id/*/*/kallsyms")
        self.assertEqual(copy.stat().st_mode & 0o777, 0o600)
        # The prefix shows where the names come from. Those that bound the kernel have to stay.
        moved = re.sub(r"(?m)^(f\w+) (\w) (.*)", move, copy.read_text())
        copy.write_text(re.sub(r" saved_(_s?text|_etext|_edata)\n", r" \1\n", moved))
        again = kernel_names(recording)
        self.assertEqual(len(again), len(names))
        same = sum(new == f"saved_{old}" for old, new in zip(names, again))
        # Where several symbols share an address, the prefix may change which is preferred.
        self.assertGreater(same, len(names) / 2)

    def test_each_module_gets_a_link_to_one_copy(self):
        """The recorder is shown two modules, in a mount namespace of its own."""
        saving.need_namespaces()
        cache, modules = harness.scratch(), harness.scratch()
        for name in "ab":
            note = modules / name / "notes" / ".note.gnu.build-id"
            note.parent.mkdir(parents=True)
            note.write_bytes(struct.pack("III4s", 4, 20, 3, b"GNU") + bytes.fromhex(name * 40))
        harness.run("unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /sys/module; exec "$@"',
                    modules, harness.UNWCORE, "record", "--buildid-dir", cache,
                    "-o", cache / "perf.data", "true", status=None)
        kernel = list(cache.glob(".build-id/*/*/kallsyms"))
        if not kernel:
            self.skipTest("this machine does not permit perf to record that")
        for name in "ab":
            link = cache / "[kernel.kallsyms]" / (name * 40) / "kallsyms"
            self.assertTrue(link.samefile(kernel[0]))
