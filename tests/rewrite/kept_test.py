# SPDX-License-Identifier: MIT
"""A rewritten recording keeps what was recorded, or a warning says what it lacks."""
import unittest

import builder as b
import harness
import layout
import real
from builder import Event, Recording

FRAMES = harness.SOURCE.resolve() / "tests/walk/frames.elf"
LEAF, IN_SAVER, IN_START = 0x401100, 0x401240, 0x401040
CALL_SIZE = 2
ANY_BRANCH, CALL_STACK, HW_INDEX, COUNTERS = 1 << 3, 1 << 11, 1 << 17, 1 << 19
READ_ID, READ_GROUP = 4, 8
PAGE_FAULTS, BPF_OUTPUT = 2, 10


def rewrite(source, *options, piped=False):
    """The output, and the warnings about it."""
    source = b.save(source) if isinstance(source, bytes) else source
    path = b.new_path()
    done = harness.unwcore("replay", "--format", "perf", *options, source,
                           *([] if piped else ["-o", path]), text=False)
    if piped:
        path.write_bytes(done.stdout)
    return path, "\n".join(line for line in done.stderr.decode().splitlines()
                           if "the output" in line or "perf does not" in line)


def types(path):
    return [kind for _, kind, _ in layout.records(path.read_bytes())]


def text(rec):
    return rec.mmap(1, 0x401000, 0x1000, str(FRAMES), offset=0x1000,
                    build_id=bytes(range(1, 21)))


class DataMappings(unittest.TestCase):
    def test_perf_puts_each_address_in_the_same_mapping(self):
        source = harness.record(b.new_path(), *real.command(), event="page-faults:u",
                                flags=["-d"], call_graph="dwarf,1024")
        expected = real.script(source, "-G", "-F", "addr,sym,dso")
        self.assertIn("_rtld_global", expected)
        for piped in False, True:
            path, warnings = rewrite(source, piped=piped)
            self.assertEqual(real.script(path, "-G", "-F", "addr,sym,dso"), expected)
            self.assertNotIn("mappings", warnings)

    def outcome(self, addresses, config=0):
        rec = Recording(Event(b.DWARF, config=config))
        path, warnings = rewrite(rec.file([
            rec.mmap(1, 0x5000, 0x1000, "/table", prot=1),
            *(rec.sample(2 + index, addr=addr) for index, addr in enumerate(addresses))]))
        return b"/table" in path.read_bytes(), "data mappings" in warnings

    def test_they_are_kept_only_for_samples_with_addresses(self):
        self.assertEqual(self.outcome([0, 0]), (False, False))
        self.assertEqual(self.outcome([0, 0x5008]), (True, False))

    def test_a_late_address(self):
        late = [0] * 300 + [0x5008]
        self.assertEqual(self.outcome(late, PAGE_FAULTS), (True, False))
        self.assertEqual(self.outcome(late), (False, True))


class Fields(unittest.TestCase):
    def test_an_ordinary_recording_gets_no_warning(self):
        self.assertEqual(rewrite(real.record())[1], "")

    def test_perf_finds_branches_weights_and_the_rest_as_they_were(self):
        fields = (b.DWARF | b.CPU | b.RAW | b.BRANCH_STACK | b.WEIGHT | b.TRANSACTION | b.PHYS_ADDR
                  | b.DATA_PAGE_SIZE)
        shown = "-G", "-F", "tid,cpu,addr,brstack,weight,data_src,phys_addr,data_page_size"

        def recording(branch_format):
            rec = Recording(Event(fields, branch_format=ANY_BRANCH | branch_format))
            return b.save(rec.file([rec.sample(1, branches=[(0x10, 0x20), (0x30, 0x40)], addr=7,
                                               counters=bool(branch_format & COUNTERS))]))

        expected = real.script(recording(0), *shown)
        self.assertIn("0x30/0x40", expected)
        for branch_format in 0, HW_INDEX, HW_INDEX | COUNTERS:
            for piped in False, True:
                path, warnings = rewrite(recording(branch_format), piped=piped)
                self.assertEqual(real.script(path, *shown), expected)
                self.assertEqual("counters" in warnings, bool(branch_format & COUNTERS))

    def test_what_is_left_out_is_named(self):
        for field, name in ((b.REGS_INTR, "--intr-regs"), (b.REGS_USER, "--user-regs"),
                            (b.AUX, "AUX"), (1 << 40, "fields that unwcore does not know")):
            rec = Recording(Event(b.PLAIN | field))
            self.assertIn(name, rewrite(rec.file([rec.sample(1)]))[1])

    def test_a_chain_that_a_record_cannot_hold(self):
        rec = Recording(Event(b.PLAIN | b.CALLCHAIN))
        attr = rec.attr(rec.events[0])
        source = rec.file([rec.sample(1, chain=range(1, count + 1))
                           for count in (8184, 8185)]).replace(attr, attr[:120] + b"unwcore1")
        self.assertIn("outermost frames of 1 chain:", rewrite(source)[1])

    def test_a_guests_chain_stays_as_it_was(self):
        rec = Recording(Event(b.PLAIN | b.CALLCHAIN))
        chain = b.IN_GUEST_KERNEL, 0x1000, 0x2000
        path, _ = rewrite(rec.file([rec.sample(1, misc=b.GUEST_KERNEL, chain=chain)]))
        self.assertIn(rec.words(3, *chain), path.read_bytes())


class Records(unittest.TestCase):
    def test_perfs_own_records_stay(self):
        framing = {68, 82}
        self.assertEqual(set(types(rewrite(real.record())[0])) - framing,
                         {kind for kind in types(real.record()) if kind < 84} - framing)

    def test_those_that_perf_would_stop_at_are_counted(self):
        rec = Recording()
        path, warnings = rewrite(rec.file([rec.record(84, bytes(8)), rec.record(200), rec.sample(1),
                                           rec.side(40, b"", 2), rec.side(11, bytes(24), 3)]))
        self.assertEqual(types(path), [layout.SAMPLE, 68])
        self.assertIn("3 records", warnings)
        self.assertIn("hardware trace", warnings)

    def test_a_jitdump_stays_announced_even_by_a_data_mapping(self):
        rec = Recording(Event(b.DWARF))
        path, warnings = rewrite(rec.file([rec.mmap(1, 0x5000, 0x1000, "/jit-1.dump", prot=1),
                                           rec.mmap(1, 0x1000, 0x1000, "//anon"), rec.sample(2)]))
        self.assertEqual(b.read(path)[0][0]["jitdump"], "/jit-1.dump")
        self.assertIn("perf inject --jit", warnings)

    def test_features_that_a_pipe_cannot_carry(self):
        rec = Recording()
        rec.features[40] = b"a newer one"
        source = rec.file([rec.sample(1)])
        path, warnings = rewrite(source)
        self.assertEqual((b"a newer one" in path.read_bytes(), warnings), (True, ""))
        self.assertIn("features 40;", rewrite(source, piped=True)[1])

    def test_build_ids_are_padded_as_newer_perf_demands(self):
        rec = Recording()
        entry = rec.build_id("/program", b"1" * 20)
        self.assertEqual(len(entry) % 8, 4)
        rec.features[b.BUILD_IDS] = entry
        path, _ = rewrite(rec.file([entry, rec.sample(1)]), piped=True)
        self.assertEqual([len(record) for _, kind, record in layout.records(path.read_bytes())
                          if kind == 67], [len(entry) + 4] * 2)

    def test_a_pipe_has_the_topology(self):
        path, _ = rewrite(real.record(), piped=True)
        self.assertIn("sibling threads", real.script(path, "--header", "-I"))


def by_perf(path):
    """(event, period, symbols) for each sample."""
    blocks = real.script(path, "-F", "event,period,ip,sym").split("\n\n")
    return [(words[1].rstrip(":"), int(words[0]), words[3::2])
            for words in map(str.split, blocks) if words]


def by_unwcore(path, *options):
    return [(sample["event"], sample["period"],
             [frame.get("symbol", "[unknown]") for frame in sample["frames"]])
            for sample in harness.replay(path, *options)]


class OtherChains(unittest.TestCase):
    CHAIN = ["leaf", "saver", "_start"]

    def expect(self, source, expected, *options):
        self.assertEqual(by_unwcore(b.save(source), *options), expected)
        for piped in False, True:
            with self.subTest(piped=piped):
                path, _ = rewrite(source, *options, piped=piped)
                self.assertEqual(by_unwcore(path), expected)
                self.assertEqual(by_perf(path), expected)

    def group(self):
        fields = b.DWARF | b.IDENTIFIER | b.READ
        rec = Recording(*(Event(fields, [ident], read_format=READ_ID | READ_GROUP, name=name)
                          for ident, name in ((1, "leader"), (2, "member"))))
        return rec.file([text(rec), *(
            rec.sample(10**9 * time, LEAF, regs={b.X86_IP: LEAF, b.X86_SP: 0x7ffe00000000},
                       stack=rec.words(IN_SAVER, 0, IN_START),
                       counts=rec.words(2, leader, 1, member, 2))
            for time, leader, member in ((1, 10, 1), (2, 30, 1), (3, 70, 5)))])

    def test_leader_sampling(self):
        self.expect(self.group(), [(event, period, self.CHAIN) for event, period in (
            ("leader", 10), ("member", 1), ("leader", 20), ("leader", 40), ("member", 4))])

    def test_samples_that_are_left_out_add_to_no_period(self):
        self.expect(self.group(), [("member", 1, self.CHAIN), ("member", 4, self.CHAIN)],
                    "--event", "member")
        self.expect(self.group(), [("leader", 40, self.CHAIN), ("member", 4, self.CHAIN)],
                    "--time", "2.5,")

    def test_lbr(self):
        rec = Recording(Event(b.PLAIN | b.CALLCHAIN | b.BRANCH_STACK, [1], flags=(18, 22),
                              branch_format=CALL_STACK | 1, name="cycles"))
        calls = [(IN_SAVER - CALL_SIZE, LEAF), (IN_START - CALL_SIZE, IN_SAVER - 0x40)]
        source = rec.file([text(rec), rec.sample(2, LEAF, chain=[b.IN_USER, LEAF], branches=calls)])
        self.expect(source, [("cycles", 250, self.CHAIN)])
        frames = harness.replay(b.save(source))[0]["frames"]
        self.assertEqual([int(frame["ip"], 16) for frame in frames], [LEAF, IN_SAVER, IN_START])

    def test_a_deferred_chain(self):
        rec = Recording(Event(b.PLAIN | b.CALLCHAIN, [1], flags=(18, 38, 39), name="clock"))
        on_rbp = 0x401440
        self.expect(rec.file([
            text(rec), rec.sample(2, misc=b.KERNEL, ip=0, chain=[b.IN_DEFERRED, 77]),
            rec.side(22, rec.words(77, 2, on_rbp - 4, IN_START), 3),
        ]), [("clock", 250, ["on_rbp", "_start"])])

    def test_off_cpu(self):
        rec = Recording(Event(b.PLAIN | b.IDENTIFIER | b.RAW, [2], config=BPF_OUTPUT,
                              name="offcpu-time"))
        raw = rec.words(1 << 32 | 1, 5000, 3, b.IN_USER, 0x401430, IN_START, 0) + bytes(4)
        self.expect(rec.file([text(rec), rec.sample(2, ip=0, pid=0, period=0, raw=raw)]),
                    [("offcpu-time", 5000, ["on_rbp", "_start"])])

    def test_simpleperf_with_an_id_that_comes_late(self):
        fields = b.PLAIN | b.CALLCHAIN | b.ID
        header, rec = (Recording(Event(fields, [1], config=1), Event(fields, [ident], config=2))
                       for ident in (2, 9))
        header.features[b.SIMPLEPERF_INFO] = (b"simpleperf_version\0" b"1\0" b"event_type_info\0"
                                              b"first,1,1\nsecond,1,2\0")
        chain = [b.IN_USER, LEAF, IN_SAVER - 1, 0x70000100, IN_START - 1]
        names = ["leaf", "saver", "[unknown]", "_start"]
        self.expect(header.file([
            text(rec), rec.record(32774, rec.words(1, 1, 9)),
            rec.mmap(2, 0x70000000, 0x1000, "/base.vdex", prot=1, event=1),
            rec.sample(3, LEAF, chain=chain), rec.sample(4, LEAF, chain=chain, event=1),
        ]), [("first", 250, names), ("second", 250, names)])
