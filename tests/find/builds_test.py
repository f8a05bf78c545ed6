# SPDX-License-Identifier: MIT
"""Files that may be another build than the recorded one, or that only a live process leads to."""
import os
import pathlib
import shutil
import struct
import time

import builder
import harness
import loading
from loading import OTHER_BUILD, program, record, replay
from spinning import place, under

CLOCK_SLACK = 0.3  # seconds by which a file has to be newer than the samples


class WithoutBuildIds(loading.Case):
    def setUp(self):
        self.path = place(program(), loading.folder() / "server")
        self.data = record(self.path, "stay")

    def copy_of_recording(self):
        return shutil.copyfile(self.data, loading.folder() / "copy.data")

    def assert_quiet(self, *arguments):
        result = replay(*arguments)
        self.assert_whole(result)
        self.assertNotIn(self.path.name, result[1])

    def assert_doubted(self, data):
        self.assertRegex(replay(data)[1], f"{self.path}: .*may be another build")

    def test_an_unchanged_program_is_not_named(self):
        piped = loading.folder() / "piped.data"
        with piped.open("wb") as output:
            harness.record("-", self.path, "stay", stdout=output)
        time.sleep(CLOCK_SLACK)
        for data in self.data, self.copy_of_recording(), piped:
            self.assert_quiet(data)
        os.link(self.path, self.path.with_name("as perf's cache does"))
        self.assert_quiet(self.data)

    def test_a_replaced_program_is_named_whatever_the_recordings_date(self):
        place(program(OTHER_BUILD), self.path.with_name("new")).rename(self.path)
        self.assert_doubted(self.copy_of_recording())

    def test_so_is_one_that_was_overwritten_and_dated_back(self):
        other = program(OTHER_BUILD)
        time.sleep(CLOCK_SLACK)
        shutil.copyfile(other, self.path)
        self.assert_doubted(self.copy_of_recording())
        os.utime(self.path, (1, 1))
        self.assert_doubted(self.data)

    def test_so_are_this_machines_files_for_another_machines_recording(self):
        host = os.uname().nodename.encode()
        field = struct.pack("=I", len(host) // 64 * 64 + 64)
        self.data.write_bytes(self.data.read_bytes().replace(field + host,
                                                             field + b"~" * len(host)))
        self.assert_doubted(self.data)
        self.assert_quiet(self.data, "--sysroot", "/")

    def test_a_file_that_was_moved_beside_the_recording_is_used(self):
        self.path.rename(self.data.with_name(self.path.name))
        self.assert_quiet(self.data)

    def test_a_copy_is_passed_over_with_advice_that_works(self):
        self.path.rename(self.path.with_name("old"))
        for folder in loading.folder(), self.data.parent:
            copy = place(program(), folder / self.path.name)
            arguments = ("--debug-dir", folder) * (folder != self.data.parent)
            self.assert_unused(replay(self.data, *arguments), f"{copy} is passed over",
                               "set the sysroot to /")
            self.assert_quiet(self.data, *arguments, "--sysroot", "/")
        root = loading.folder()
        self.assert_unused(replay(self.data, "--sysroot", root), "copy it to the recorded path")
        place(copy, under(root, self.path))
        self.assertIn("leaf", loading.leaves(replay(self.data, "--sysroot", root)[0]))


class LiveProcess(loading.Case):
    def contained(self, binary, debug_file=None):
        """Runs the binary at a path where the host has another build."""
        harness.need("unshare", "mount")
        if harness.run("unshare", "-Urm", "true", status=None).returncode:
            self.skipTest("this machine does not permit namespaces")
        self.path = place(program(OTHER_BUILD), loading.folder() / "server")
        time.sleep(0.05)
        return loading.lingering(
            "unshare", "-Urm", "sh", "-ec", 'mount -t tmpfs none "${0%/*}"; cp "$1" "$0"; '
            '[ -z "$2" ] || cp "$2" "$0.debug"; exec "$0" stay',
            self.path, binary, debug_file or "")

    def test_a_file_in_another_mount_namespace_is_found_while_the_process_lives(self):
        with self.contained(program()) as live:
            recordings = [loading.attach(live, flag) for flag in ("--buildid-mmap", "-B")]
            for data in recordings:
                result = replay(data)
                self.assert_whole(result)
                self.assertNotIn(str(self.path), result[1])
        self.assert_unused(replay(recordings[1]), self.path)

    def test_only_for_that_process_and_this_machine(self):
        """These samples are built, so that they can claim the live process's number."""
        with self.contained(program()) as live:
            maps = pathlib.Path(f"/proc/{live.pid}/maps").read_text().splitlines()
            text = next(line.split() for line in maps if " r-xp " in line)
            start, offset = int(text[0].split("-")[0], 16), int(text[2], 16)
            entry, = struct.unpack_from("<Q", program().read_bytes(), 24)

            def leaf(host=os.uname().nodename, at=start, binary=program()):
                rec = builder.Recording()
                rec.features[builder.HOSTNAME] = rec.string(host)
                data = builder.save(rec.file([
                    rec.mmap(1, at, 4096, str(self.path), live.pid, offset,
                             build_id=bytes.fromhex(harness.build_id(binary))),
                    rec.sample(2, at + entry - offset, live.pid)]))
                return harness.symbols(harness.replay(data)[0])[0]
            self.assertEqual(leaf(), "_start")
            self.assertIsNone(leaf(host="far away"))
            self.assertIsNone(leaf(at=start + 2**32))
            self.assertIsNone(leaf(binary=loading.library()))

    def test_an_id_that_perf_took_from_the_hosts_file_is_overruled(self):
        with self.contained(program()) as live:
            true, hosts = (bytes.fromhex(harness.build_id(path)) for path in (program(), self.path))
            for flag in "--buildid-all", "--buildid-mmap":
                data = loading.attach(live, flag)
                data.write_bytes(data.read_bytes().replace(true, hosts))
                self.assert_whole(replay(data))

    def test_its_debug_file_is_found_too(self):
        harness.need("objcopy")
        stripped = loading.folder() / "stripped"
        harness.run("objcopy", "-S", program(), stripped)
        with self.contained(stripped, program()) as live:
            self.assert_whole(replay(loading.attach(live, "-B")))

    def test_a_deleted_program_is_found_while_it_runs(self):
        path = place(program(), loading.folder() / "server")
        with loading.lingering(path, "stay") as live:
            place(program(OTHER_BUILD), path.with_name("new")).rename(path)
            data = loading.attach(live, "-B")
            self.assert_whole(replay(data))
        self.assert_unused(replay(data), "deleted")
