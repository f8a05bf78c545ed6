# SPDX-License-Identifier: MIT
"""`unwcore record` saves perf maps and jitdumps, and a later replay finds the right ones."""
import fcntl
import os
import pathlib
import shutil
import unittest

import harness
import recorder
import saving
from saving import compiler

FIXTURE = recorder.HERE / "saved-1"
ALL_ADDRESSES = "0 7fffffffffffffff stranger\n"


class OnTheHost(unittest.TestCase):
    def map_of(self, pid):
        path = pathlib.Path(f"/tmp/perf-{int(pid)}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path

    def test_a_map_outlasts_the_cleaning_of_tmp_and_the_reuse_of_its_pid(self):
        for mode in "map", "late":
            with self.subTest(mode):
                recording = saving.CompilerRecording(compiler(), mode, "mine")
                original = self.map_of(recording.pids[0])
                original.unlink()
                self.assertIn("mine", saving.leaves(recording.replay()))
                original.write_text(ALL_ADDRESSES)
                self.assertIn("mine", saving.leaves(recording.replay()))
                self.assertEqual(os.listdir(recording.folder), [])
                self.assertEqual(os.listdir(recording.output.parent), ["perf.data"])

    def test_a_process_without_a_map_does_not_get_a_later_or_an_earlier_one(self):
        recording = saving.CompilerRecording(
            "sh", "-c", 'printf %s "$1" >/tmp/perf-$$.map; touch -d yesterday /tmp/perf-$$.map; '
            'exec "$0" none none', compiler(), ALL_ADDRESSES)
        self.map_of(recording.pids[0]).touch()
        leaves = saving.leaves(recording.replay())
        self.assertIn(None, leaves)
        self.assertNotIn("stranger", leaves)

    def test_the_summary_advises_nothing_that_needs_a_kept_recording(self):
        java = shutil.copy(compiler(), harness.scratch() / "java")
        messages = saving.Recording(java, "none", "none", name="out.jsonl", input="\n").done.stderr
        self.assertIn("so JIT code has no names", messages)
        self.assertNotIn("beside the recording", messages)
        self.assertNotIn("explain --sample", messages)

    def test_a_fifo_in_place_of_the_map_is_not_opened(self):
        recording = saving.CompilerRecording(
            "sh", "-c", 'mkfifo /tmp/perf-$$.map; exec "$0" none none', compiler())
        self.map_of(recording.pids[0])
        self.assertIn(None, saving.leaves(recording.replay()))
        self.assertEqual(list(recording.cache.rglob("*.map")), [])

    def test_a_killed_recorder_has_saved_what_the_map_had_gained(self):
        recorder.need_perf_events()
        cache, output = harness.scratch(), harness.scratch() / "perf.data"

        def is_saved():
            return [path.read_text() for path in cache.rglob("*.map")] == [original.read_text()]

        def leaves():
            done = harness.unwcore("replay", "--format", "folded", "--buildid-dir", cache, output,
                                   status=None)
            return done.stdout

        with recorder.started(harness.UNWCORE, "record", "--buildid-dir", cache, "-o", output,
                              compiler(), "map", "mine", "stay") as process:
            original = self.map_of(process.stdout.readline())
            harness.wait_for(is_saved)
            with original.open("a") as grown:
                grown.write("1000 10 more\n")
            harness.wait_for(lambda: is_saved() and "mine" in leaves())
        original.unlink()
        self.assertIn("mine", leaves())

    def test_a_process_that_outlives_the_recording_may_add_to_its_map(self):
        recorder.need_perf_events()
        cache, output = harness.scratch(), harness.scratch() / "perf.data"
        with recorder.started(compiler(), "map", "mine", "stay") as target:
            original = self.map_of(target.stdout.readline())
            line = original.read_text()
            original.write_text("1000 10 early\n")
            with recorder.started(harness.UNWCORE, "record", "--buildid-dir", cache, "-o", output,
                                  "-p", target.pid) as process:
                harness.wait_for(lambda: list(cache.rglob("*.map")) and "perf-" in harness.unwcore(
                    "replay", "--buildid-dir", cache, output, status=None).stdout)
                process.terminate()
                process.communicate()
        original.write_text("1000 10 early\n" + line)
        self.assertIn("mine", saving.leaves(harness.replay(output, "--buildid-dir", cache)))

    def test_the_oldest_folders_are_removed_unless_they_are_in_use(self):
        cache = harness.scratch()
        folders = [cache / "unwcore-1" / name for name in ("8", "9", "10", "11", "notes")]
        for folder in folders:
            (folder / "1").mkdir(parents=True)
            with (folder / "1" / "1.dump").open("w") as sparse:
                sparse.truncate(3 << 29)
        in_use = os.open(folders[0], os.O_RDONLY)
        self.addCleanup(os.close, in_use)
        fcntl.flock(in_use, fcntl.LOCK_SH)
        recording = saving.CompilerRecording(compiler(), "dump", "mine", cache=cache)
        self.assertEqual([folder.exists() for folder in folders], [True, False, True, True, True])
        self.assertIn("mine", saving.leaves(recording.replay()))


class InContainers(unittest.TestCase):
    def record(self, script, **options):
        """`contained` runs its arguments as process 1, with an empty /tmp as the working folder."""
        saving.need_namespaces()
        contained = (f"contained() {{ {' '.join(saving.CONTAINER)} sh -ec "
                     """'mount -t tmpfs none /tmp; cd /tmp; exec "$@"' sh "$@"; }; """)
        return saving.CompilerRecording("sh", "-ec", f'{contained} exec 3<"$0"; {script}',
                                        compiler(), **options)

    def test_each_container_keeps_its_own_files_of_one_name(self):
        script = "; ".join(f"contained /proc/self/fd/3 {mode} {mode}{number}"
                           for mode in ("map", "dump") for number in (1, 2))
        for name in "perf.data", "live.jsonl":
            with self.subTest(name):
                recording = self.record(script, name=name)
                self.assertEqual(recording.pids, [1] * 4)
                by_pid = {}
                for sample in recording.samples():
                    by_pid.setdefault(sample["pid"], set()).update(saving.leaves([sample]))
                names = [leaves & {"map1", "map2", "dump1", "dump2"} for leaves in by_pid.values()]
                self.assertEqual([leaves for leaves in names if leaves],
                                 [{"map1"}, {"map2"}, {"dump1"}, {"dump2"}])

    def test_a_map_that_is_written_as_the_container_ends(self):
        recording = self.record("contained /proc/self/fd/3 late mine")
        self.assertIn("mine", saving.leaves(recording.replay()))


class StoredLayout(unittest.TestCase):
    def test_version_1_is_read(self):
        samples = harness.replay(FIXTURE / "recording.data", "--buildid-dir", FIXTURE / "cache")
        self.assertLessEqual({"in_map", "in_dump", "count_down"}, saving.leaves(samples))

    def test_a_pack_has_the_saved_files(self):
        pack = harness.scratch() / "pack"
        harness.unwcore("pack", "-o", pack, "--buildid-dir", FIXTURE / "cache",
                        FIXTURE / "recording.data")
        self.assertLessEqual({"in_map", "in_dump", "count_down"},
                             saving.leaves(harness.replay(pack)))

    def test_of_two_processes_with_one_pid_the_one_of_that_time_is_taken(self):
        cache = shutil.copytree(FIXTURE / "cache", harness.scratch() / "cache",
                                copy_function=shutil.copyfile)
        saved, = cache.rglob("*.map")
        saved.parent.chmod(0o700)
        for seconds in -5, 5:
            saved.with_stem(str(int(saved.stem) + seconds * 10**9)).write_text(ALL_ADDRESSES)
        leaves = saving.leaves(harness.replay(FIXTURE / "recording.data", "--buildid-dir", cache))
        self.assertIn("in_map", leaves)
        self.assertNotIn("stranger", leaves)
