# SPDX-License-Identifier: MIT
"""Fetches side by side, their interruption, the memory of misses, and servers that are down."""
import socket
import threading

import harness
from fetching import (CANCELLED, DEBUG, IO, JOB, NO_WAIT, NOT_FOUND, PENDING, SIZE,
                      STORE_RETRACT_MISSES, TIMEOUT, Case, elf, id_of, path_of, stall,
                      with_short_timeout)


def held(reply):
    """A reply that waits for the event that is returned with it."""
    release = threading.Event()
    return lambda handler: release.wait() and handler.reply(reply), release


def stall_midway(handler):
    handler.send(200, elf(1)[:SIZE // 2], {"Content-Length": SIZE})
    handler.stall()


class SideBySide(Case):
    def test_a_held_download_delays_no_other(self):
        self.offer(2)
        for setup in self.by_options, self.by_environment:
            self.server.requests.clear()
            self.server.replies[path_of(1)], release = held(elf(1))
            driver = setup()
            slow = driver.start(1)
            self.server.wait_for(path_of(1))
            self.assertEqual([driver.fetch(2), driver.fetch(1, DEBUG)], [SIZE, NOT_FOUND])
            self.assertEqual(driver.counters().running, 1)
            release.set()
            self.assertEqual(driver.join(slow), SIZE)
            self.assertEqual(driver.counters()[:6], (3, 1, 0, 2 * SIZE, 0, 3))

    def test_those_who_want_one_file_share_one_request(self):
        driver = self.by_options(folder="")
        for build, reply, result in (1, elf(1), SIZE), (2, 404, NOT_FOUND), (3, 500, IO):
            self.server.replies[path_of(build)], release = held(reply)
            slots = [driver.start(build, job=job) for job in ((), JOB, (), JOB)]
            harness.wait_for(lambda: driver.counters().waits == 4 * build)
            release.set()
            self.assertEqual([driver.join(slot) for slot in slots], [result] * 4)
            self.assertEqual(self.server.requests[path_of(build)], 1)
        self.assertEqual(driver.counters()[:4], (3, 1, 1, SIZE))

    def test_a_waiter_can_leave_and_another_takes_over(self):
        self.server.replies[path_of(1)] = stall
        driver = self.by_options()
        first = driver.start(1, job=JOB)
        self.server.wait_for(path_of(1))
        leaving, staying = driver.start(1, job=JOB), driver.start(1)
        harness.wait_for(lambda: driver.counters().waits == 3)
        self.assertEqual([driver.cancel(leaving), driver.fetch(1, job=NO_WAIT),
                          driver.fetch(1, job=(0, 10))], [CANCELLED, PENDING, TIMEOUT])
        self.offer(1)
        self.assertEqual([driver.cancel(first), driver.join(staying)], [CANCELLED, SIZE])
        self.assertEqual(self.server.requests, {path_of(1): 2})

    def test_one_connection_serves_hits_and_misses(self):
        self.offer(1, 3)
        driver = self.by_options()
        self.assertEqual([driver.fetch(build) for build in range(1, 5)], [SIZE, NOT_FOUND] * 2)
        self.assertEqual(len(self.server.clients), 1)


class Interrupting(Case):
    def test_a_cancel_or_a_deadline_leaves_no_trace(self):
        for setup in self.by_options, self.by_environment:
            driver = setup()
            self.server.requests.clear()
            for count, reply in enumerate([stall, stall_midway], 1):
                self.server.replies[path_of(1)] = reply
                slot = driver.start(1, job=JOB)
                self.server.wait_for(path_of(1), count)
                if reply is stall_midway and setup == self.by_options:
                    harness.wait_for(self.downloads)
                self.assertEqual(driver.cancel(slot), CANCELLED)
            self.assertEqual(driver.fetch(1, job=(0, 20)), TIMEOUT)
            self.assertEqual((self.downloads(), self.client_entries(), driver.warnings()),
                             ([], {}, []))
            self.assertEqual(driver.counters()[1:5], (0, 0, 0, 0))
            self.offer(1)
            self.assertEqual(driver.fetch(1, job=JOB), SIZE)
            self.assertNotIn("/", self.server.requests)
            self.folder = harness.scratch()

    def test_a_call_that_must_not_wait_has_only_the_caches(self):
        self.offer(1, 2)
        for setup in self.by_options, self.by_environment:
            self.server.requests.clear()
            driver = setup()
            self.assertEqual([driver.fetch(1), driver.fetch(3)], [SIZE, NOT_FOUND])
            self.assertEqual([driver.fetch(build, job=NO_WAIT) for build in (1, 2, 3)],
                             [SIZE, PENDING, NOT_FOUND])
            self.assertEqual(self.server.requests, {path_of(1): 1, path_of(3): 1})
            self.assertEqual(driver.counters().waits, 2)


class Misses(Case):
    def test_they_last_until_a_retry(self):
        self.server.replies[path_of(2)] = 503
        driver = self.by_options()
        for _ in range(2):
            self.assertEqual([driver.fetch(1), driver.fetch(2)], [NOT_FOUND, IO])
            self.offer(1, 2)
        driver.forget(1)
        self.assertEqual([driver.fetch(1), driver.fetch(2)], [SIZE, IO])
        driver.forget(2)
        self.assertEqual(driver.fetch(2), SIZE)

    def test_they_expire(self):
        for build, setup in enumerate([self.by_options, self.by_environment], 1):
            driver = setup(expiry_ms=20)
            self.assertEqual(driver.fetch(build), NOT_FOUND)
            self.offer(build)
            harness.wait_for(lambda: driver.fetch(build) == SIZE)

    def test_a_retry_outlasts_a_fetch_that_began_before_it(self):
        self.server.replies[path_of(1)], release = held(404)
        driver = self.by_options()
        early = driver.start(1)
        self.server.wait_for(path_of(1))
        self.offer(1)
        driver.forget(1)
        release.set()
        self.assertEqual([driver.join(early), driver.fetch(1)], [NOT_FOUND, SIZE])

    def test_a_retry_gets_past_the_clients_cache_and_changes_it_only_on_request(self):
        self.assertEqual(self.by_environment().fetch(1), NOT_FOUND)
        self.offer(1)
        for flags, size in (0, 0), (STORE_RETRACT_MISSES, SIZE):
            driver = self.by_environment(flags=flags)
            self.assertEqual(driver.fetch(1), NOT_FOUND)
            driver.forget(1)
            self.assertEqual([driver.fetch(1), driver.fetch(1)], [SIZE, SIZE])
            self.assertEqual(self.client_entries(), {f"{id_of(1)}/executable": size})


class DeadOrSlow(Case):
    @with_short_timeout
    def test_stalled_builds_do_not_count_against_their_server(self, timeout_ms):
        self.server.replies = {path_of(1): stall, path_of(2): stall, path_of(3): stall_midway}
        self.offer(4)
        driver = self.by_options(timeout_ms=timeout_ms)
        self.assertEqual([driver.fetch(build) for build in (1, 2, 3, 4, 1)], [IO, IO, IO, SIZE, IO])
        self.assertEqual(self.server.requests[path_of(1)], 1)
        self.assertIn("too slow", driver.warnings()[0])
        self.assertGreaterEqual(driver.counters().wait_ms, 3 * timeout_ms)
        self.assertEqual(self.downloads(), [f"{id_of(4)}.executable"])

    @with_short_timeout
    def test_a_silent_server_is_passed_over_until_a_retry(self, timeout_ms):
        silent = self.new_server(default=stall)
        self.offer(1, 9)
        driver = self.by_options(silent.url, self.server.url, timeout_ms=timeout_ms)
        self.assertEqual([driver.fetch(build) for build in range(2, 10)], [IO] * 7 + [SIZE])
        self.assertEqual(silent.requests, {path_of(2): 1, "/": 1})
        self.assertEqual(len(driver.warnings()), 1)
        silent.default = 404
        self.offer(2, server=silent)
        driver.forget(2)
        self.assertEqual([driver.fetch(2), driver.fetch(10)], [SIZE, NOT_FOUND])

    def test_a_silent_server_delays_no_file_that_another_has(self):
        self.offer(1)
        driver = self.by_options(self.new_server(stall).url, self.server.url)
        self.assertEqual(driver.fetch(1), SIZE)

    @with_short_timeout
    def test_libdebuginfod_keeps_its_cache_and_does_not_wait_for_a_silent_server(self, timeout_ms):
        silent = self.new_server(default=stall)
        driver = self.by_environment(silent.url, self.server.url, timeout_ms=timeout_ms)
        # The job keeps this first timeout from libdebuginfod, which would take a whole second.
        self.assertEqual([driver.fetch(1, job=JOB), driver.fetch(2), driver.fetch(3)], [IO] * 3)
        self.assertEqual(silent.requests, {path_of(1): 1, "/": 1})
        self.offer(4)
        self.assertEqual(driver.fetch(4), SIZE)
        self.assertEqual(self.client_entries(), {f"{id_of(4)}/executable": SIZE})

    def test_a_server_that_drops_connections_is_unreachable(self):
        # The kernel ignores further connections once a listener's queue is full.
        with socket.create_server(("127.0.0.1", 0), backlog=0) as full, \
                socket.create_connection(full.getsockname()):
            url = f"http://127.0.0.1:{full.getsockname()[1]}"
            driver = self.by_options(url)
            self.assertEqual(driver.fetch(1, job=(0, 20)), TIMEOUT)
            driver = self.by_options(url, timeout_ms=50)
            self.assertEqual([driver.fetch(build) for build in range(1, 4)], [IO] * 3)
            [warning] = driver.warnings()
            self.assertIn("cannot fetch from debuginfod", warning)

    def test_a_server_that_was_down_is_asked_again(self):
        self.server.default = stall
        driver = self.by_options(timeout_ms=50, expiry_ms=50)
        self.assertEqual([driver.fetch(1), driver.fetch(2)], [IO, IO])
        self.server.default = 404
        self.offer(3)
        harness.wait_for(lambda: driver.fetch(3) == SIZE)

    def test_the_caches_are_read_while_the_server_is_down(self):
        self.offer(1)
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://user:secret@127.0.0.1:{closed.getsockname()[1]}"
            for setup in self.by_options, self.by_environment:
                self.assertEqual(setup().fetch(1), SIZE)
                driver = setup(url)
                self.assertEqual([driver.fetch(build) for build in (2, 3, 1)], [IO, IO, SIZE])
                [warning] = driver.warnings()
                self.assertIn("cannot fetch from debuginfod at 127.0.0.1:", warning)
