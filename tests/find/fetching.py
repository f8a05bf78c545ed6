# SPDX-License-Identifier: MIT
"""What the tests of fetching share: small ELF files to serve, and a handle on fetch_driver."""
import collections
import functools
import itertools
import os
import struct
import subprocess
import unittest

import debuginfod_server
import harness

NO_MEMORY, IO, NOT_FOUND, TIMEOUT, CANCELLED, PENDING = -1, -4, -5, -10, -11, -12
STORE_DEBUGINFOD, STORE_RETRACT_MISSES, JOB_NO_WAIT = 1 << 0, 1 << 4, 1 << 0
BINARY, DEBUG = 0, 1
KINDS = "executable", "debuginfo"
SIZE = 4096
# The flags and the timeout of a job.
JOB, NO_WAIT = (0, 0), (JOB_NO_WAIT, 0)

Counters = collections.namedtuple("Counters", "fetches misses failures bytes running waits wait_ms")
stall = debuginfod_server.Handler.stall


def id_of(build):
    return f"{build:040x}"


def path_of(build, role=BINARY):
    return f"/buildid/{id_of(build)}/{KINDS[role]}"


def elf(build, size=SIZE):
    """An ELF file with nothing but a build-id, and its section headers at the end."""
    note = struct.pack("<III4s", 4, 20, 3, b"GNU") + bytes.fromhex(id_of(build))
    sections = bytes(64) + struct.pack("<IIQQQQIIQQ", 0, 7, 0, 0, 64, len(note), 0, 0, 4, 0)
    table = size - len(sections)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack(
        "<HHIQQQIHHHHHH", 3, 62, 1, 0, 0, table, 0, 64, 0, 0, 64, 2, 0)
    return (header + note).ljust(table, b"\0") + sections


def with_short_timeout(test):
    """For a test in which only some requests may time out. A busy machine gets more time."""
    @functools.wraps(test)
    def run(self):
        for timeout_ms in 100, 1000:
            try:
                return test(self, timeout_ms)
            except AssertionError:
                self.doCleanups()
                self.setUp()
        return test(self, 10000)
    return run


class Driver:
    """One store's fetching. A result is the size of the file, or a negative error."""

    def __init__(self, add_cleanup, env, urls="", flags=0, timeout_ms=600000, expiry_ms=0,
                 folder="", folder_bytes=0, **options):
        self.log_path, self.slots, self.path = harness.scratch() / "log", itertools.count(), None
        command = [harness.BUILD / "tests/find/fetch_driver", flags, timeout_ms, expiry_ms,
                   folder_bytes, folder, urls]
        with open(self.log_path, "w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log,
                text=True, env={**os.environ, "HOME": str(harness.HOME), "no_proxy": "*", **env},
                **options)
        self.unjoined = set()
        add_cleanup(self.stop)

    def stop(self):
        if self.unjoined:
            self.process.kill()
        self.process.communicate()
        assert self.unjoined or self.process.returncode == 0, self.log_path.read_text()

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().rstrip("\n")

    def start(self, build, role=BINARY, job=()):
        slot = next(self.slots)
        self.unjoined.add(slot)
        self.ask("start", slot, id_of(build), role, *job)
        return slot

    def join(self, slot):
        result, _, self.path = self.ask("join", slot).partition(" ")
        self.unjoined.remove(slot)
        return int(result)

    def fetch(self, build, role=BINARY, job=()):
        return self.join(self.start(build, role, job))

    def cancel(self, slot):
        self.ask("cancel", slot)
        return self.join(slot)

    def forget(self, build):
        self.ask("forget", 0, id_of(build))

    def counters(self):
        return Counters(*map(int, self.ask("count", 0).split()))

    def warnings(self):
        return self.log_path.read_text().splitlines()


class Case(unittest.TestCase):
    def setUp(self):
        harness.need_build_with("libcurl")
        self.server = self.new_server()
        self.folder, self.client_cache = harness.scratch() / "downloads", harness.scratch()

    def new_server(self, default=404):
        return debuginfod_server.Mock(self.addCleanup, default)

    def offer(self, *builds, server=None):
        (server or self.server).replies.update({path_of(build): elf(build) for build in builds})

    def by_options(self, *urls, env=None, **options):
        return Driver(self.addCleanup, env or {}, " ".join(urls) or self.server.url,
                      **{"folder": self.folder, **options})

    def by_environment(self, *urls, flags=0, env=None, **options):
        harness.need_build_with("debuginfod")
        return Driver(self.addCleanup, {"DEBUGINFOD_URLS": " ".join(urls) or self.server.url,
                                        "DEBUGINFOD_CACHE_PATH": str(self.client_cache),
                                        **(env or {})},
                      flags=STORE_DEBUGINFOD | flags, **options)

    def downloads(self):
        return sorted(path.name for path in self.folder.glob("*"))

    def client_entries(self):
        return {str(path.relative_to(self.client_cache)): path.stat().st_size
                for path in self.client_cache.glob("*/*")}
