# SPDX-License-Identifier: MIT
"""Go's function table as each release and linker writes it, and when it is damaged.

The fixtures are stripped. go/fixtures/generate.py tells how they and their truth are made.
"""
import json
import random
import re
import shutil
import struct
import tarfile
import unittest

import builder
import harness
import naming
from naming import INLINE, LINES, SYNTHETIC

FOLDER = harness.scratch()
with tarfile.open(harness.SOURCE / "tests/names/go/fixtures/fixtures.tar.xz") as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
FIXTURES = [name for name in FILES if not name.endswith(".json")]
UNREADABLE = "its Go function table is damaged or not in the form of Go 1.18 to 1.27"
DAMAGED = "its Go function table is damaged, so some functions have no names"


def truth_of(fixture):
    """By address. Before 1.21, the table leaves out the arguments of generic functions."""
    def spelled(name):
        return re.sub(r"\[.*\]", "[...]", name) if fixture < "1.21" else name

    return {address: [(spelled(name), file, line) for name, file, line in frames]
            for start, size, frames in json.loads(FILES[f"{fixture}.json"])
            for address in range(start, start + size)}


def write(data):
    (FOLDER / "program").write_bytes(data)
    return FOLDER / "program"


def named(data, addresses, flags=INLINE | LINES):
    """The frames of those addresses that have a real name, and the warnings."""
    done = naming.drive(write(data), addresses, "-n", flags)
    found = {}
    for address, block in zip(addresses, done.stdout.split("\n\n")):
        rows = [line.split("\t") for line in block.split("\n")]
        if rows[-1][0] and not int(rows[-1][3]) & SYNTHETIC:
            found[address] = [(row[0], row[1], int(row[2])) for row in rows]
    return found, done.stderr.splitlines()


def without_section_headers(data):
    data = bytearray(data)
    offset, counts = (slice(40, 48), slice(60, 64)) if data[4] == 2 else (slice(32, 36),
                                                                          slice(48, 52))
    data[offset] = bytes(len(data[offset]))
    data[counts] = bytes(4)
    return data


class Program:
    """The fixture "1.26", for changing. Positions are offsets in the file."""

    def __init__(self):
        self.data = bytearray(FILES["1.26"])
        self.truth = truth_of("1.26")
        sections = harness.run("readelf", "-SW", write(self.data)).stdout
        self.header, self.module = (int(re.search(rf" {name} +\w+ +\w+ (\w+)", sections)[1], 16)
                                    for name in (".gopclntab", ".go.module"))
        offsets = struct.unpack_from("<5Q", self.data, self.header + 32)
        self.names, _, _, self.values, self.index = (self.header + offset for offset in offsets)

    def word(self, index):
        return self.module + 8 * index

    def get(self, position):
        return struct.unpack_from("<I", self.data, position)[0]

    def put(self, position, value):
        struct.pack_into("<I", self.data, position, value)

    def function(self, name):
        """The position of its `_func`."""
        records = (self.index + self.get(self.index + 8 * number + 4)
                   for number in range(self.get(self.header + 8)))
        return next(record for record in records
                    if self.data.startswith(name + b"\0", self.names + self.get(record + 4)))

    def inline_tree(self, name):
        record = self.function(name)
        funcdata = self.header + self.get(self.word(40)) - self.get(self.word(0))
        return funcdata + self.get(record + 44 + 4 * self.get(record + 28) + 4 * 3)

    def add_module_fields(self, count):
        """Before `rodata`, as releases do."""
        moved = self.data[self.word(39):self.word(48)]
        self.data[self.word(39):self.word(48 + count)] = bytes(8 * count) + moved


class Layouts(unittest.TestCase):
    def test_names_lines_and_inline_frames_are_those_of_dwarf(self):
        for fixture in FIXTURES:
            truth = truth_of(fixture)
            self.assertEqual(max(map(len, truth.values())), 4)
            with self.subTest(fixture):
                self.assertEqual(named(FILES[fixture], truth), (truth, []))
            with self.subTest(fixture, section_headers=False):
                self.assertEqual(named(without_section_headers(FILES[fixture]), truth), (truth, []))

    def test_only_what_is_asked_for_is_given(self):
        truth = truth_of("1.20")
        for flags, expected in [(0, lambda frames: [(frames[-1][0], "", 0)]),
                                (LINES, lambda frames: frames[-1:]),
                                (INLINE, lambda frames: [(frame[0], "", 0) for frame in frames])]:
            self.assertEqual(named(FILES["1.20"], truth, flags)[0],
                             {address: expected(frames) for address, frames in truth.items()})

    def test_padding_between_functions_has_no_name(self):
        truth = truth_of("1.26")
        span = range(min(truth), max(truth) + 1)
        self.assertGreater(len(span), len(truth))
        self.assertEqual(named(FILES["1.26"], span)[0], truth)

    def test_go_1_27(self):
        """Made by hand: it adds typedesclen, itaboffset and itabsize to moduledata."""
        program = Program()
        program.add_module_fields(3)
        self.assertEqual(named(program.data, program.truth), (program.truth, []))

    def test_each_failed_allocation_is_an_error_or_harmless(self):
        addresses = list(truth_of("1.26-lld-pie"))[::16]
        done = naming.drive(write(FILES["1.26-lld-pie"]), addresses, "-n", INLINE | LINES, "-w")
        self.assertIn("main.elsewhere", done.stdout)
        self.assertNotIn("Go function table", done.stderr)


class StoredCache(unittest.TestCase):
    def test_version_1_unwinds_and_names_without_the_binary(self):
        """The stack follows from the disassembly. Each frame is its locals, rbp and a caller."""
        fixture, base = "1.23-external-pie", 0x550000
        leaf, in_middle, in_main = 0x127c, 0x1125, 0x11ba
        words = [*[0] * 2, base + in_middle, *[0] * 4, base + in_main]
        made = builder.Recording(builder.Event(builder.DWARF))
        build_id = bytes.fromhex(harness.build_id(write(FILES[fixture])))
        recording = builder.save(made.file([
            made.mmap(1, base, 0x2000, "/gone", build_id=build_id),
            made.sample(2, base + leaf, regs={builder.X86_SP: 1 << 40, builder.X86_IP: base + leaf},
                        stack=struct.pack("<8Q", *words))]))
        cache = shutil.copytree(harness.SOURCE / "tests/tables/fixtures/go-v1", FOLDER / "cache")
        done = harness.unwcore("replay", "--format", "jsonl", "--lines", "--cache-dir", cache,
                               recording)
        frames, truth = json.loads(done.stdout)["frames"], truth_of(fixture)
        self.assertEqual([(frame["symbol"], frame["file"], frame["line"]) for frame in frames],
                         truth[leaf] + truth[in_middle - 1] + truth[in_main - 1])
        self.assertEqual([frame["method"] for frame in frames[-2:]], ["cfi", "cfi"])


class Damage(unittest.TestCase):
    def check(self, program, kept, warning):
        found, warnings = named(program.data, program.truth)
        self.assertEqual(found, kept)
        self.assertEqual(len(warnings), 1)
        self.assertIn(f"{FOLDER / 'program'}: {warning}", warnings[0])

    def test_an_unreadable_table_gives_no_names_and_one_warning(self):
        changes = {"a new magic number": lambda p: p.put(p.header, 0xfffffff2),
                   "that of Go 1.16": lambda p: p.put(p.header, 0xfffffffa),
                   "that of Go 1.18": lambda p: p.put(p.header, 0xfffffff0),
                   "a new field": lambda p: p.add_module_fields(1),
                   "many new fields": lambda p: p.add_module_fields(5),
                   "the count of functions": lambda p: p.put(p.header + 8, 3),
                   "an array's offset": lambda p: p.put(p.header + 32, p.get(p.header + 32) + 1),
                   "the start of the text": lambda p: p.put(p.word(22), p.get(p.word(22)) + 32),
                   "the order of functions": lambda p: p.put(p.index + 8, 1 << 20)}
        for name, change in changes.items():
            with self.subTest(name):
                program = Program()
                change(program)
                self.check(program, {}, UNREADABLE)

    def test_a_damaged_function_costs_only_its_own_names(self):
        fields = {"entry": 0, "name": 4, "frame sizes": 16, "files": 20, "lines": 24}
        for name, field in fields.items():
            for change in 1, 1 << 30:
                with self.subTest(name, change=change):
                    program = Program()
                    position = program.function(b"main.Middle") + field
                    program.put(position, program.get(position) + change)
                    self.check(program, {address: frames
                                         for address, frames in program.truth.items()
                                         if frames[-1][0] != "main.Middle"}, DAMAGED)

    def test_a_call_that_encloses_itself_gives_no_names(self):
        program = Program()
        own = [address for address, frames in program.truth.items() if frames[-1][0] == "main.main"]
        inlined = [address for address in own if len(program.truth[address]) > 1]
        program.put(program.inline_tree(b"main.main") + 8, inlined[0] - own[0])
        self.check(program, {address: frames for address, frames in program.truth.items()
                             if address not in inlined}, DAMAGED)

    def test_a_wiped_block_never_gives_a_function_the_name_of_another(self):
        choose = random.Random(1)
        intact = Program()
        addresses = list(intact.truth)[::4]
        for _ in range(40):
            data = bytearray(intact.data)
            start = choose.randrange(intact.values, intact.inline_tree(b"main.main"))
            data[start:start + 64] = choose.randbytes(64)
            found, warnings = named(data, addresses)
            self.assertLessEqual(len(warnings), 1)
            self.assertTrue(warnings or len(found) == len(addresses), start)
            for address, frames in found.items():
                self.assertEqual(frames[-1][0], intact.truth[address][-1][0], start)
