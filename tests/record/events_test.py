# SPDX-License-Identifier: MIT
"""The attributes that `unwcore record` asks for, on machines that fake_kernel.c imitates.

The expected numbers are those of linux/perf_event.h. No sample here comes from a PMU.
"""
import errno
import functools
import json
import os
import pathlib
import time
import unittest

import harness
from recorder import HERE, record, spins, workload

HARDWARE, SOFTWARE, CACHE, RAW = 0, 1, 3, 4
CYCLES, CPU_CLOCK, CONTEXT_SWITCHES, DUMMY = 0, 0, 3, 9
CALLCHAIN, REGS_USER, STACK_USER, REGS_INTR = 1 << 5, 1 << 12, 1 << 13, 1 << 18


@functools.cache
def fake_kernel():
    return harness.compile_program(harness.scratch() / "fake.so", "-shared", "-fPIC",
                                   HERE / "fake_kernel.c", "-ldl")


def attempt(*arguments, status=0, **machine):
    """Returns the attrs of the distinct events that sample, the file, and the messages."""
    log = harness.scratch() / "log"
    log.touch()
    data, done = record(*arguments, workload(), "spin", 15, status=status,
                        env={"LD_PRELOAD": str(fake_kernel()), "FAKE_LOG": str(log),
                             "ASAN_OPTIONS": "verify_asan_link_order=0",
                             **{f"FAKE_{key.upper()}": str(machine[key]) for key in machine}})
    attrs = [json.loads(line) for line in dict.fromkeys(log.read_text().splitlines())]
    sampling = [attr for attr in attrs if (attr["type"], attr["config"]) != (SOFTWARE, DUMMY)]
    # Each is followed by its stand-in for times of overload, which differs only in its dumps.
    for attr, stand_in in zip(sampling[::2], sampling[1::2]):
        assert stand_in == {**attr, "sample_stack_user": attr["sample_stack_user"] // 128 * 8}
    return sampling[::2], data, done.stderr


class Case(unittest.TestCase):
    def assert_chooses(self, result, name, **expected):
        (attr,), data, _ = result
        self.assertEqual({key: attr[key] for key in expected}, expected)
        samples = spins(harness.replay(data))
        self.assertEqual({(sample["event"], harness.symbols(sample)[1]) for sample in samples},
                         {(name, "main")})
        return attr


class TheBestEvent(Case):
    def test_without_a_pmu(self):
        attr = self.assert_chooses(
            attempt(), "cpu-clock", type=SOFTWARE, config=CPU_CLOCK, freq=1, sample_freq=999,
            inherit=1, precise_ip=0, exclude_kernel=0, exclude_callchain_user=0,
            sample_stack_user=65528, clockid=time.CLOCK_MONOTONIC)
        self.assertEqual(attr["sample_type"] & (CALLCHAIN | REGS_USER | STACK_USER | REGS_INTR),
                         CALLCHAIN | REGS_USER | STACK_USER)

    @harness.only_on_x86_64
    @harness.only_with("zydis")
    def test_a_precise_event_asks_for_the_skid_ip_and_the_least_skew(self):
        for level in (3, 2):
            attr = self.assert_chooses(
                attempt(precise=level), "cycles:" + "p" * level, type=HARDWARE, config=CYCLES,
                precise_ip=level, exclude_callchain_user=0, exclude_guest=1,
                sample_regs_user=0xff01ff, sample_regs_intr=1 << 7)
            self.assertEqual(attr["sample_type"] & (CALLCHAIN | REGS_INTR), CALLCHAIN | REGS_INTR)
            # The header, five fields, the chain with its contexts, and both sets of registers.
            words = 1 + 5 + (1 + attr["sample_max_stack"] + 8) + (1 + 17) + 2 + (1 + 1)
            self.assertIn(attr["sample_stack_user"], range(60000, 65536 - 8 * words))

    def test_a_pmu_without_an_exact_ip_is_used_plainly(self):
        for level in (1, 0):
            self.assert_chooses(attempt(precise=level), "cycles", type=HARDWARE, precise_ip=0,
                                sample_regs_intr=0)

    def test_a_pmu_that_cannot_leave_out_guests(self):
        self.assert_chooses(attempt(precise=0, no_guest=1), "cycles", exclude_guest=0)

    def test_an_ordinary_user_gets_no_kernel_and_is_told_how_to(self):
        result = attempt(precise=0, paranoid=2)
        self.assert_chooses(result, "cycles:u", exclude_kernel=1)
        self.assertIn("kernel.perf_event_paranoid=1", result[2])

    def test_an_old_kernel_gives_no_build_ids_so_they_are_read_from_the_files(self):
        result = attempt(old=1)
        self.assert_chooses(result, "cpu-clock")
        note = harness.run("readelf", "-n", workload()).stdout
        self.assertIn(bytes.fromhex(note.split("Build ID:")[1].split()[0]), result[1].read_bytes())

    def test_wall_samples_a_clock_and_each_switch(self):
        attrs, _, _ = attempt("--wall", precise=3)
        self.assertEqual([(attr["type"], attr["config"], attr["freq"], attr["sample_freq"])
                          for attr in attrs],
                         [(SOFTWARE, CPU_CLOCK, 1, 999), (SOFTWARE, CONTEXT_SWITCHES, 0, 1)])
        attrs, _, messages = attempt("--wall", paranoid=2)
        self.assertEqual(len(attrs), 1)
        self.assertIn("waits have no stacks", messages)

    def test_waits_keep_deep_dumps_on_a_machine_with_many_cpus(self):
        if os.geteuid() != 0:
            raise unittest.SkipTest("this machine does not permit perf to record that")
        attrs, _, _ = attempt("--wall", cpus="0-15")
        self.assertEqual([attr["sample_stack_user"] for attr in attrs], [65528, 32768])


class NamedEvents(Case):
    def test_names_codes_and_modifiers(self):
        for text, name, expected in [
            ("cache-misses", "cache-misses", dict(type=HARDWARE, config=3, precise_ip=0)),
            ("instructions:upp", "instructions:upp",
             dict(config=1, precise_ip=2, exclude_kernel=1)),
            ("LLC-store-misses:k", "LLC-store-misses:k",
             dict(type=CACHE, config=0x10102, exclude_user=1)),
            ("r01c2", "r01c2", dict(type=RAW, config=0x1c2)),
            ("software/config=1,config1=0x20/u", "software/config=1,config1=0x20/u",
             dict(type=SOFTWARE, config=1, config1=0x20, exclude_kernel=1)),
        ]:
            with self.subTest(text):
                self.assert_chooses(attempt("-e", text, "-F", 1500, precise=2), name,
                                    sample_freq=1500, **expected)

    def test_what_is_no_event(self):
        for text in ("sched:*", "cycles,instructions", "cycles:x", "cycles:pppp", "",
                     "software/nonesuch=1/", "software/config=x/", "software/", "dummy", "x" * 300):
            with self.subTest(text):
                self.assertIn("unwcore: -e ", attempt("-e", text, status=2)[2])


class Refusals(unittest.TestCase):
    def test_each_names_its_cause(self):
        most = int(pathlib.Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
        for arguments, machine, message in [
            ([], dict(paranoid=3), "'sudo sysctl kernel.perf_event_paranoid=2'"),
            (["-e", "cs"], dict(paranoid=2), "'sudo sysctl kernel.perf_event_paranoid=1'"),
            ([], dict(paranoid=2, errno=errno.EPERM), "seccomp"),
            ([], dict(errno=errno.ENOSYS), "CONFIG_PERF_EVENTS"),
            (["-e", "cycles"], {}, "-e cpu-clock needs none"),
            (["-e", "cycles:ppp"], dict(precise=2), "so precisely"),
            (["-e", "nonesuch/event=1/"], {}, "no PMU 'nonesuch'"),
            (["-F", most + 1], {}, "kernel.perf_event_max_sample_rate"),
        ]:
            with self.subTest(message):
                attrs, data, messages = attempt(*arguments, status=1, **machine)
                self.assertIn(message, messages)
                self.assertEqual((attrs, data.exists()), ([], False))
