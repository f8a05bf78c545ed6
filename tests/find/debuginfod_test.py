# SPDX-License-Identifier: MIT
"""Fetching by build-id from servers on loopback: the real debuginfod, a dead one, a silent one."""
import concurrent.futures
import contextlib
import pathlib
import socket
import unittest

import debuginfod_server
import harness
import spinning


class Fetching(spinning.Case):
    @classmethod
    def setUpClass(cls):
        if "+debuginfod" not in harness.unwcore("--version").stdout:
            raise unittest.SkipTest("built without debuginfod")
        cls.recorded = spinning.Recorded(*spinning.DEBUG_FRAME_ONLY)

    def setUp(self):
        self.listener = socket.socket()
        self.addCleanup(self.listener.close)
        self.listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.env = {"DEBUGINFOD_URLS": url, "no_proxy": "127.0.0.1",
                    "DEBUGINFOD_CACHE_PATH": str(harness.scratch() / "client")}

    def serve(self, folder, add_cleanup):
        return {**self.env, "DEBUGINFOD_URLS": debuginfod_server.serve(
            folder, harness.build_id(self.recorded.kept), add_cleanup,
            ("executable", "debuginfo"))}

    def requests(self):
        """Accepts and counts the connections that are waiting."""
        self.listener.setblocking(False)
        count = 0
        try:
            while True:
                self.listener.accept()[0].close()
                count += 1
        except BlockingIOError:
            return count

    def test_the_binary_and_its_debug_file_are_fetched(self):
        harness.need("objcopy")
        folder = harness.scratch()
        harness.run("objcopy", "--only-keep-debug", self.recorded.kept, folder / "spin.debug")
        harness.run("objcopy", "-S", self.recorded.kept, folder / "spin")
        with contextlib.ExitStack() as running:
            env = self.serve(folder, running.callback)
            self.assert_refused(self.recorded.replay())
            self.assert_unwinds(self.recorded.replay(env=env))
        self.assert_unwinds(self.recorded.replay(env=env))

    def test_a_dead_server_is_named_once(self):
        result = self.recorded.replay("--sysroot", harness.scratch(), env=self.env)
        self.assert_refused(result)
        self.assertEqual(result[1].count("cannot fetch from debuginfod"), 1, result[1])

    def test_a_silent_server_is_waited_for_once(self):
        server = debuginfod_server.Mock(self.addCleanup, debuginfod_server.Handler.stall)
        result = self.recorded.replay("--sysroot", harness.scratch(), "-j", "4", env={
            **self.env, "DEBUGINFOD_URLS": server.url, "DEBUGINFOD_TIMEOUT": "1",
            "DEBUGINFOD_RETRY_LIMIT": "0"})
        self.assert_refused(result, "too slow")
        # One file, and then the probe that tells a silent server from a slow file.
        self.assertEqual([(path == "/", count) for path, count in server.requests.items()],
                         [(False, 1), (harness.is_built_with("libcurl"), 1)])

    def test_giving_up_does_not_spoil_the_next_try(self):
        self.listener.listen(64)
        self.assert_refused(self.recorded.replay(env={**self.env, "DEBUGINFOD_TIMEOUT": "1"}))
        env = self.serve(self.recorded.kept.parent, self.addCleanup)
        self.assert_unwinds(self.recorded.replay(env=env))

    def test_the_library_deletes_from_the_clients_cache_only_on_request(self):
        debuginfod, retract_misses, build_id = 1 << 0, 1 << 4, "ab" * 20
        self.listener.listen(64)
        cache = pathlib.Path(self.env["DEBUGINFOD_CACHE_PATH"])
        miss = cache / build_id / "executable"
        miss.parent.mkdir(parents=True)
        for flags in debuginfod, debuginfod | retract_misses:
            # The entry appears during the fetch, whichever version of libdebuginfod this is.
            miss.unlink(missing_ok=True)
            self.requests()
            with concurrent.futures.ThreadPoolExecutor() as pool:
                fetch = pool.submit(harness.run, harness.BUILD / "tests/names/name_addresses",
                                    "-S", flags, "-b", build_id, "/nowhere", input="1000\n",
                                    env={**self.env, "DEBUGINFOD_TIMEOUT": "1",
                                         "DEBUGINFOD_RETRY_LIMIT": "0"})
                self.listener.settimeout(60)
                with self.listener.accept()[0]:
                    miss.touch()
                    fetch.result()
            self.assertEqual(miss.exists(), flags == debuginfod)
