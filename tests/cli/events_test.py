# SPDX-License-Identifier: MIT
"""Which events add up as one, and what a profile says of their periods and times."""
import collections
import json
import unittest

import builder
import harness
import scene
from scene import Sample, Scene

SECOND = 10**9
ATOM, CORE = "cpu_atom/cycles/P", "cpu_core/cycles/P"
SPLIT_CORES = 1 << 4
BPF_OUTPUT = 10


def one_sample_each(*events):
    """The periods are 1, 10, 100 and so on, so a sum shows which events are in it."""
    return Scene([Sample(["main"], 10**i, event=event) for i, event in enumerate(events)])


def sums(made, *arguments):
    """Each event's total in pprof, which folded and the flame graph must agree with."""
    profile = scene.Profile(made.output("pprof", *arguments))
    totals = {name: sum(profile.totals(name).values()) for name, _ in profile.types[1::2]}
    lines = {(name,) * (len(totals) > 1) + ("app", "main"): total for name, total in totals.items()}
    assert scene.read_folded(made.output("folded", *arguments)) == lines
    towers = {path[0] for path in scene.read_flamegraph(made.output("flamegraph", *arguments))}
    assert towers == set(totals)
    return totals


class HybridCpus(unittest.TestCase):
    def test_kinds_of_core_add_up_and_match_the_plain_name(self):
        for name, events in {
            "cycles:P": [ATOM, CORE, "cpu_lowpower/cycles/P"],
            "cycles:u": ["cpu_core/cycles:u/", "cpu_atom/cycles:u/"],
            "cycles:Pu": ["cpu_core/cycles:P/u", "cpu_atom/cycles/Pu"],
            "cycles/freq=99/u": ["cpu_core/cycles,freq=99/u", "cpu_atom/cycles,freq=99/u"],
            "cycles": ["armv8_cortex_a55/cycles/", "armv9_cortex_x2/cycles/"],
            "cycles:H": ["apple_icestorm_pmu/cycles/H", "apple_firestorm_pmu/cycles/H"],
        }.items():
            with self.subTest(name):
                made, total = one_sample_each(*events, "faults"), int("1" * len(events))
                self.assertEqual(sums(made), {name: total, "faults": 10**len(events)})
                self.assertEqual(sums(made, "--event", name), {name: total})
                lines = made.output("jsonl", "--event", "cycles").splitlines()
                self.assertEqual([json.loads(line)["event"] for line in lines], events)

    def test_unlike_events_stay_apart(self):
        events = [CORE, "cpu_atom/cycles/u", "cpu_atom/instructions/P", "arm_dsu_0/cycles/P",
                  "arm_dsu_1/cycles/P", "cpu_atom/cycles,period=9/P", "cycles:P", "cpu_core/r1a/",
                  "cpu_atom/r1a/", "cpu_core/event=0x3c/", "cpu_atom/event=0x3c/", "cpu_core/",
                  "cpu_core//", f"cpu_core/{'x' * 600}/"]
        made = one_sample_each(*events)
        self.assertEqual(sums(made), {event: 10**i for i, event in enumerate(events)})
        self.assertEqual(list(sums(made, "--event", "cycles")), [events[i] for i in (0, 1, 5, 6)])

    def test_a_sum_is_not_confused_with_a_plain_event(self):
        for events in [ATOM, CORE, "cycles:P"], ["cycles:P", ATOM, CORE]:
            plain = 10**events.index("cycles:P")
            self.assertEqual(sums(one_sample_each(*events)),
                             {"all_cores/cycles:P/": 111 - plain, "cycles:P": plain})

    def test_a_kind_that_is_named_stays_apart(self):
        made = one_sample_each(ATOM, CORE, "cpu_atom/branches/", "cpu_core/branches/")
        for name in CORE, "cpu_core/cycles/", "cpu_core/cycles":
            self.assertEqual(sums(made, "--event", name), {CORE: 10})
        self.assertEqual(sums(made, "--event", "cpu_core"), {CORE: 10, "cpu_core/branches/": 1000})
        self.assertEqual(sums(made, "--event", f"{ATOM},{CORE},branches"),
                         {ATOM: 1, CORE: 10, "branches": 1100})

    def test_pprof_opens_on_the_sum_or_the_busy_kind(self):
        made = Scene([Sample(["main"], event=event) for event in [ATOM, "faults"] + [CORE] * 5])
        for arguments, shown in ([], "cycles:P"), (["--event", "cpu_atom,cpu_core"], CORE):
            self.assertEqual(scene.Profile(made.output("pprof", *arguments)).default_type, shown)

    def test_kinds_from_different_recordings_add_up(self):
        made = one_sample_each(CORE)
        self.assertEqual(sums(made, one_sample_each(ATOM).path), {"cycles:P": 2})

    def test_the_library_adds_them_up_unless_told_not_to(self):
        made = one_sample_each(ATOM, CORE)
        for flags, expected in ((0, "app;main 11\n"),
                                (SPLIT_CORES, f"{ATOM};app;main 1\n{CORE};app;main 10\n")):
            self.assertEqual(harness.run(harness.BUILD / "tests/embed/replayer", made.root,
                                         made.root, 0, 0, flags, "folded", made.path).stdout,
                             expected)

    def test_a_real_recording_whose_small_cores_were_idle(self):
        path = harness.shared("corpus", "formats", "perf.data.hybrid_topology")
        done = harness.unwcore("replay", "--format", "pprof", "--event", "cycles", path, text=False)
        profile = scene.Profile(done.stdout)
        self.assertEqual(profile.default_type, "cycles:ppp")
        self.assertEqual(len(harness.replay(path, "--event", "cycles")), len(harness.replay(path)))


def dated(samples, wall_clock):
    """A scene in which the recording's time 0 is `wall_clock` seconds after 1970."""
    made = Scene(samples)
    made.recording.features[builder.CLOCK_DATA] = made.recording.pack(
        "IIQQ", 1, 1, (wall_clock + 3) * SECOND, 3 * SECOND)
    made.path.write_bytes(made.recording.file(made.records))
    return made


class PprofHeader(unittest.TestCase):
    def test_the_period_is_that_of_the_event_shown_first(self):
        made = Scene([Sample(["main"], 900), Sample(["main"], 1100), Sample(["a"], 7, event="x")])
        for arguments, expected in (([], ([("cpu-clock", "nanoseconds")], 1000)),
                                    (["--event", "x"], ([("x", "count")], 7))):
            profile = scene.Profile(made.output("pprof", *arguments))
            self.assertEqual((profile.period_type, profile.period), expected)

    def test_the_start_needs_a_wall_clock(self):
        samples = [Sample(["main"], time=time * SECOND) for time in (5, 6, 9)]
        late, early = dated(samples, 1_800_000_000), dated(samples, 1_700_000_000)
        for made, arguments, start, duration in [
                (Scene(samples), [], 0, 4), (late, [], 1_800_000_005, 4),
                (late, ["--time", "6,"], 1_800_000_006, 3), (late, [early.path], 1_700_000_005, 8),
                (early, [late.path], 1_700_000_005, 8)]:
            profile = scene.Profile(made.output("pprof", *arguments))
            self.assertEqual((profile.start, profile.duration), (start * SECOND, duration * SECOND))

    def test_the_library_gives_the_start_too(self):
        made = dated([Sample(["main"], time=5 * SECOND)], 1000)
        done = harness.run(harness.BUILD / "tests/embed/to_pprof", made.path, text=False)
        self.assertEqual(scene.Profile(done.stdout).start, 1005 * SECOND)

    def test_made_up_times_do_not_count(self):
        made = dated([Sample(["main"], time=5 * SECOND), Sample(["main"], time=7 * SECOND),
                      Sample(["main"], event="waits", time=0xffffffff00000000)], 1000)
        profile = scene.Profile(made.output("pprof"))
        self.assertEqual((profile.start, profile.duration), (1005 * SECOND, 2 * SECOND))


class UnlikeUnits(unittest.TestCase):
    def check(self, path, expected):
        """`expected` has each event's unit and total."""
        done = harness.unwcore("replay", "--format", "folded", path, text=False)
        totals = collections.Counter()
        for stack, weight in scene.read_folded(done.stdout).items():
            totals[stack[0]] += weight
        self.assertEqual(totals, {name: total for name, (_, total) in expected.items()})
        self.assertRegex(done.stderr.decode(), "2 events are kept apart.*--event")
        profile = scene.Profile(
            harness.unwcore("replay", "--format", "pprof", path, text=False).stdout)
        self.assertEqual({name: (unit, sum(profile.totals(name).values()))
                          for name, unit in profile.types[1::2]}, expected)

    def test_the_members_of_a_group(self):
        path = harness.record(builder.new_path(), "sh", "-c",
                              "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done",
                              event="{cpu-clock,page-faults}:uS")
        theirs = collections.Counter()
        script = harness.run("perf", "script", "-G", "-F", "period,event", "-i", path).stdout
        for period, event in map(str.split, script.splitlines()):
            theirs[event[:-1]] += int(period)
        self.check(path, {name: ("nanoseconds" if "clock" in name else "count", total)
                          for name, total in theirs.items()})

    def test_time_off_the_cpu(self):
        fields = builder.IDENTIFIER | builder.PLAIN
        made = builder.Recording(
            builder.Event(fields, ids=[1], kind=0, name="cycles"),
            builder.Event(fields, ids=[2], config=BPF_OUTPUT, name="offcpu-time"))
        self.check(builder.save(made.file([
            made.sample(SECOND, period=70), made.sample(0xffffffff00000000, event=1, period=900)])),
            {"cycles": ("count", 70), "offcpu-time": ("nanoseconds", 900)})
