# SPDX-License-Identifier: MIT
"""Recordings whose chains are known because the tests wrote them, and readers of each format.

A scene's functions are JIT code with frame pointers, named by a perf map under its sysroot.
"""
import collections
import dataclasses
import gzip
import itertools
import re
import struct
import xml.etree.ElementTree

import builder
import harness

DEMO = harness.SOURCE / "testdata" / "samples.bin"
FORMATS = ["script", "folded", "jsonl", "pprof", "firefox", "flamegraph", "perf"]
SVG = "{http://www.w3.org/2000/svg}"
CODE, FUNCTION_BYTES, STACK_TOP = 0x7f0000000000, 0x100, 0x7ffffff00000
X86_BP = 6
FIELDS = (builder.IDENTIFIER | builder.PLAIN | builder.CPU | builder.REGS_USER
          | builder.STACK_USER)
MASK = 1 << X86_BP | 1 << builder.X86_SP | 1 << builder.X86_IP


def raw(text):
    return text.encode(errors="surrogateescape")


@dataclasses.dataclass
class Sample:
    stack: list  # names, root first
    period: int = 100
    pid: int = 10
    tid: int = 10
    cpu: int = 0
    event: str = "cpu-clock"
    time: int = 0  # by default a millisecond after the sample before
    dumped: int = 0  # how many frame records the dump holds; by default all


class Scene:
    def __init__(self, samples, comms=None, more=lambda recording: []):
        self.samples = samples
        self.comms = collections.defaultdict(lambda: "app", comms or {})
        self.root = harness.scratch()
        self.path = self.root / "scene.data"
        names = dict.fromkeys(name for sample in samples for name in sample.stack)
        self.addresses = {name: CODE + i * FUNCTION_BYTES for i, name in enumerate(names)}
        self.events = list(dict.fromkeys(sample.event for sample in samples)) or ["cpu-clock"]
        self.recording = builder.Recording(*(
            builder.Event(FIELDS, ids=[1 + i], config=0 if i == 0 else 2, mask=MASK, name=raw(name))
            for i, name in enumerate(self.events)))
        self.records = [*self._tasks(), *more(self.recording)]
        for number, sample in enumerate(samples):
            sample.time = sample.time or 5_000_000_000 + number * 1_000_000
            self.records += [self._sample(sample), self.recording.round()]
        self.path.write_bytes(self.recording.file(self.records))

    def _tasks(self):
        (self.root / "tmp").mkdir()
        for pid in dict.fromkeys(sample.pid for sample in self.samples):
            (self.root / "tmp" / f"perf-{pid}.map").write_bytes(b"".join(
                b"%x %x %s\n" % (address, FUNCTION_BYTES, raw(name))
                for name, address in self.addresses.items()))
            yield self.recording.mmap(1, CODE, 1 << 24, "//anon", pid)
        for pid, tid in dict.fromkeys((sample.pid, sample.tid) for sample in self.samples):
            yield self.recording.comm(2, raw(self.comms[tid]), pid, tid)

    def _sample(self, sample):
        *callers, leaf = (self.addresses[name] + 0x10 for name in sample.stack)
        sp = STACK_TOP - 16 * len(sample.stack)
        words = [word for i, caller in enumerate(reversed(callers), 1)
                 for word in (sp + 16 * i, caller)] + [0, 0]
        words = words[:2 * sample.dumped or None]
        return self.recording.record(9, struct.pack(
            f"<QQiiQQQ5Q{len(words)}QQ", 1 + self.events.index(sample.event), leaf, sample.pid,
            sample.tid, sample.time, sample.cpu, sample.period, 2, sp, sp, leaf, 8 * len(words),
            *words, 8 * len(words)), builder.USER)

    def run(self, *arguments, command="replay", **options):
        return harness.unwcore(command, "--sysroot", self.root, *arguments, self.path, **options)

    def output(self, name, *arguments):
        return self.run("--format", name, *arguments, text=False).stdout

    def totals(self, weigh=lambda sample: sample.period):
        """What a folded output of one event must hold."""
        totals = collections.Counter()
        for sample in self.samples:
            totals[(self.comms[sample.tid], *sample.stack)] += weigh(sample)
        return totals


def random_scene(generator, count, **options):
    """Threads that wander up and down their stacks."""
    names = [f"f{i}" for i in range(12)]
    stacks = collections.defaultdict(lambda: ["main"])
    samples = []
    for _ in range(count):
        tid = generator.choice([10, 11, 26, 74, 200])
        stack = stacks[tid][:generator.randint(1, 40)]
        stacks[tid] = stack + generator.choices(names, k=generator.randint(0, 6))
        samples.append(Sample(stacks[tid], generator.randint(1, 10**6), tid // 100 * 190 + 10, tid,
                              generator.randrange(4)))
    return Scene(samples, {11: "worker", 200: "child"}, **options)


def read_folded(data):
    totals = collections.Counter()
    for line in data.decode().split("\n")[:-1]:
        stack, weight = line.rsplit(" ", 1)
        assert tuple(stack.split(";")) not in totals, f"{stack} is there twice"
        totals[tuple(stack.split(";"))] = int(weight)
    return totals


HEADER = re.compile(r"(?P<comm>\S.*?) +(?P<tid>-?\d+)(?: \[(?P<cpu>\d+)\])? +(?P<time>\d+\.\d{6}):"
                    r" +(?P<period>\d+) +(?P<event>.*): ")
FRAME = re.compile(r"\t *(?P<address>[0-9a-f]+) (?P<symbol>.+?)(?P<offset>\+0x[0-9a-f]+)?"
                   r" \((?P<module>[^(]*)\)")


def read_script(data):
    """Pairs of a header and its frames, as regular expression matches."""
    *blocks, rest = data.decode().split("\n\n")
    assert not rest
    samples = [(HEADER.fullmatch(header), [FRAME.fullmatch(frame) for frame in frames])
               for header, *frames in (block.split("\n") for block in blocks)]
    assert all(header and all(frames) for header, frames in samples), data[:2000]
    return samples


def read_flamegraph(data):
    """The tooltips of the drawn frames, each keyed by the names from the top row down to it."""
    layer = xml.etree.ElementTree.fromstring(data).find(f"{SVG}g[@id='frames']")
    rows = sorted({float(group.find(f"{SVG}rect").get("y")) for group in layer})
    frames, path = {}, ()
    for group in layer:
        tooltip = group.find(f"{SVG}title").text
        name, facts = re.fullmatch(r"(.*) \((\d+ sample.*)\)\n.*", tooltip).groups()
        box = group.find(f"{SVG}rect")
        path = (*path[:rows.index(float(box.get("y")))], name)
        frames[path] = (facts, float(box.get("width")))
    return frames


def varints(stream):
    while True:
        value = 0
        for shift in itertools.count(0, 7):
            byte = next(stream, None)
            if byte is None:
                assert not shift
                return
            value |= (byte & 0x7f) << shift
            if byte < 0x80:
                break
        yield value


def message(data):
    """A protocol buffer as lists of values by field number."""
    fields, stream = collections.defaultdict(list), iter(data)
    numbers = varints(stream)
    for tag in numbers:
        assert tag & 7 in (0, 2)
        value = next(numbers)
        fields[tag >> 3].append(bytes(itertools.islice(stream, value)) if tag & 7 else value)
    return fields


class Profile:
    """A pprof file. Every id must lead somewhere."""

    def __init__(self, data):
        top = message(gzip.decompress(data))
        self.strings = [string.decode() for string in top[6]]
        assert self.strings[0] == ""
        self.types = [(self.text(kind, 1), self.text(kind, 2)) for kind in map(message, top[1])]
        self.default_type = self.text(top, 14)
        self.start, self.duration, self.period = (self.number(top, field) for field in (9, 10, 12))
        self.period_type = [(self.text(kind, 1), self.text(kind, 2))
                            for kind in map(message, top[11])]
        self.mappings, self.locations, self.functions = (
            {self.number(item, 1): item for item in map(message, top[field])}
            for field in (3, 4, 5))
        self.samples = list(map(message, top[2]))

    @staticmethod
    def number(item, field):
        return item[field][-1] if item[field] else 0

    def text(self, item, field):
        return self.strings[self.number(item, field)]

    def lines(self, location):
        """The name, file and line of each function at a location, innermost first."""
        return [(self.text(function, 2), self.text(function, 4), self.number(line, 2))
                for line in map(message, self.locations[location][4])
                for function in [self.functions[self.number(line, 1)]]]

    def labels(self, sample):
        return {self.text(label, 1): self.text(label, 2) or self.number(label, 3)
                for label in map(message, sample[3])}

    def totals(self, kind):
        column = [name for name, _ in self.types].index(kind)
        totals = collections.Counter()
        for sample in self.samples:
            values = list(varints(iter(sample[2][0])))
            assert len(values) == len(self.types)
            names = [name for location in varints(iter(sample[1][0]))
                     for name, _, _ in self.lines(location)]
            totals[(self.labels(sample)["comm"], *reversed(names))] += values[column]
        return +totals
