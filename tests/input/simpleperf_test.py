# SPDX-License-Identifier: MIT
"""simpleperf's recordings: their records, event names, chains and symbols. All are built."""
import unittest

import builder as b
import harness
import program
from builder import IN_KERNEL, IN_USER, KERNEL, KERNEL_TEXT, Event, Recording, column, read

OLD_FILES, FILES, FIRST_RECORDS = 128, 132, 134
OF_KERNEL, OF_MODULE, ELF, DEX = range(4)
READ_ONLY, JIT_METHOD = 1, 0x4000
CALL_SITES = 4 | 8


def recording(*events, command="-g", info=b"", **options):
    rec = Recording(*events or [Event(b.PLAIN | b.CALLCHAIN)], **options)
    words = ["simpleperf", "record", *command.split()]
    rec.features[b.CMDLINE] = rec.pack("I", len(words)) + b"".join(map(rec.string, words))
    rec.features[b.SIMPLEPERF_INFO] = b"simpleperf_version\0" b"1.build.0\0" + info
    return rec


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """A protocol buffer, without the numbers that are 0."""
    return b"".join(varint(tag << 3 | 2) + varint(len(value)) + value if isinstance(value, bytes)
                    else varint(tag << 3) + varint(value) for tag, value in fields if value != 0)


def listed(rec, form, path, kind, symbols, vaddr=0, offset=0):
    """An entry of the list of files. A symbol is a start, a size and a name."""
    if form == FILES:
        detail = {ELF: (6, message((1, offset))), OF_MODULE: (7, message((1, offset)))}
        entry = message((1, path.encode()), (2, kind), (3, vaddr),
                        *((4, message((1, start), (2, size), (3, name.encode())))
                          for start, size, name in symbols), detail.get(kind, (5, b"")))
    else:
        entry = b"".join([
            path.encode(), rec.pack("xIQI", kind, vaddr, len(symbols)),
            *(rec.pack("QI", start, size) + name.encode() + b"\0" for start, size, name in symbols),
            rec.pack("I", 0) if kind == DEX else b"" if offset is None else rec.words(offset)])
    return rec.pack("I", len(entry)) + entry


def names(sample):
    return [frame.get("symbol") for frame in sample["frames"]]


class Records(unittest.TestCase):
    def test_its_own_records_of_any_size_are_stepped_over(self):
        rec = recording()
        long = [rec.pack("IHH", 32769, size >> 16, size & 0xffff) + bytes(size - 8)
                for size in (16, 65536, 65540, 200000)]
        split = [rec.record(32772, long[3][at:at + 65527]) for at in range(0, 200000, 65527)]
        old_tracing_data = rec.record(66, rec.pack("I", 60) + bytes(64))
        for piped in False, True:
            samples, end = read(rec.file([*long, *split, rec.record(32773), old_tracing_data,
                                          rec.sample(1)]), piped=piped)
            self.assertEqual((len(samples), end["problem"], end["unknown_records"]), (1, "", 0))

    def test_event_names_and_ids_that_come_later(self):
        fields = b.PLAIN | b.ID
        rec = recording(Event(fields, [1], kind=0, flags=(18, 5)), Event(fields, [2], 2, 91),
                        info=b"event_type_info\0sched:sched_switch,2,91\ncpu-cycles,0,0\0")
        later = Recording(Event(fields, [9])).sample(2)
        samples, end = read(rec.file([rec.record(32774, rec.words(1, 1, 9)), later]))
        self.assertEqual(column(end["events"], "name"), ["cpu-cycles:u", "sched:sched_switch"])
        self.assertEqual(column(samples, "event"), [1])

    def test_the_first_mappings_are_in_a_feature(self):
        rec = recording()
        first = rec.comm(0, "app") + rec.mmap(0, 0x1000, 16, "/lib")
        packed = b"".join(rec.compressed(b.ZSTD_START + b.zstd_raw(first)))
        for rec.features[FIRST_RECORDS] in [first] + [packed] * b.has_zstd():
            for piped in False, True:
                (sample,), end = read(rec.file([rec.sample(1)]), "-m", piped=piped)
                self.assertEqual((sample["comm"], sample["module"], end["error"]),
                                 ("app", "/lib", 0))


class Chains(unittest.TestCase):
    def test_native_callers_go_on_past_an_interpreted_frame(self):
        rec = recording()
        callers = [after - 1 for _, after in program.calls()]
        chain = [IN_USER, program.inside_leaf(), callers[0], 0x70000100, *callers[1:]]
        sample, = program.replay(rec.file([
            *program.setup(rec), rec.mmap(0, 0x70000000, 4096, "/base.vdex", prot=READ_ONLY),
            rec.sample(1, chain[1], chain=chain)]))
        self.assertEqual(names(sample), ["leaf", "middle", None, "outer", "main"])

    def test_what_the_kernel_walked_gets_its_return_addresses_back(self):
        for machine, command, kernel, user, flags in [
                ("x86_64", "-g", [8, 17], [32, 64], CALL_SITES),
                ("x86_64", "--call-graph fp", [8, 17], [33, 65], 0),
                ("aarch64", "--call-graph fp", [8, 18], [34, 66], 0)]:
            rec = recording(command=command, machine=machine)
            (s,), _ = read(rec.file([rec.sample(1, misc=KERNEL,
                                                chain=[IN_KERNEL, 8, 16, IN_USER, 32, 64])]))
            self.assertEqual((s["kernel_chain"], s["user_chain"], s["flags"] & CALL_SITES),
                             (kernel, user, flags))


class Symbols(unittest.TestCase):
    def phone(self, form, machine="aarch64"):
        """Every kind of file, none of which is on this machine."""
        rec, module = recording(machine=machine), KERNEL_TEXT + 0x100000
        rec.features[form] = b"".join(listed(rec, form, *file) for file in [
            ("[kernel.kallsyms]", OF_KERNEL, [(KERNEL_TEXT + 64, 64, "do_sys_open"),
                                              (module + 0x1000, 64, "poll [other]")]),
            ("/vendor/wifi.ko", OF_MODULE, [(0x10, 16, "wifi_send")], 0, 0x200),
            ("/system/libc.so", ELF, [(0x5100, 16, "_ZN3app3runEv"), (0x5000, 16, "open")],
             0x5000, 0x4000),
            ("/data/app/base.vdex", DEX, [(0x2100, 32, "com.app.Main.run")]),
            ("/data/jit_app_cache:0-99", ELF, [(0x9040, 32, "com.app.Main.hot")], 0x9000)])
        return rec, [
            rec.kernel_mmap(KERNEL_TEXT, 0x1000, "[kernel.kallsyms]"),
            rec.kernel_mmap(module, 0x1000, "/vendor/wifi.ko"),
            rec.kernel_mmap(module + 0x1000, 0x1000, "[other]"),
            rec.mmap(0, 0x10000, 0x1000, "/system/libc.so", offset=0x4000),
            rec.mmap(0, 0x20000, 0x1000, "/data/app/base.vdex", offset=0x2000, prot=READ_ONLY),
            rec.mmap(0, 0x9040, 32, "/data/jit_app_cache:0-99", offset=77, prot=JIT_METHOD),
            rec.sample(1, module + 0x210, misc=KERNEL, chain=[
                IN_KERNEL, module + 0x210, module + 0x1010, KERNEL_TEXT + 80,
                IN_USER, 0x10004, 0x9044, 0x20100, 0x10010, 0x1010c])]

    EXPECTED = ["wifi_send", "poll [other]", "do_sys_open", "open", "com.app.Main.hot",
                "com.app.Main.run", None, "app::run"]

    def check_phone(self, sample):
        if not harness.is_built_with("libiberty"):
            self.assertEqual(names(sample), self.EXPECTED[:-1] + ["_ZN3app3runEv"])
        else:
            self.assertEqual(names(sample), self.EXPECTED)

    def test_both_forms_name_frames_whose_files_are_missing(self):
        for form, machine in (OLD_FILES, "armv7l"), (FILES, "aarch64"), (FILES, "riscv64"):
            rec, records = self.phone(form, machine)
            self.check_phone(*program.replay(rec.file(records)))

    def test_they_survive_a_rewrite(self):
        rec, records = self.phone(FILES)
        rec.features[FIRST_RECORDS] = b"".join(records[:-1])
        output = b.new_path()
        harness.unwcore("replay", "--format", "perf", "-o", output, b.save(rec.file(records[-1:])))
        self.check_phone(*harness.replay(output))

    def test_the_oldest_form_has_no_offset(self):
        rec = recording()
        rec.features[OLD_FILES] = listed(rec, OLD_FILES, "/lib.so", ELF, [(0x5010, 8, "f")], 0x5000,
                                         None)
        sample, = program.replay(rec.file([rec.mmap(0, 0x10000, 4096, "/lib.so", offset=0x3000),
                                           rec.sample(1, 0x10010, chain=[IN_USER, 0x10010])]))
        self.assertEqual(names(sample), ["f"])

    def test_a_file_s_own_symbols_come_first_and_a_stripped_one_gets_these(self):
        harness.need("strip")
        stripped, ip = b.new_path(), program.inside_leaf()
        harness.run("strip", "-o", stripped, program.path())
        for path, expected in (program.path(), "leaf"), (stripped, "recorded"):
            rec = recording()
            rec.features[FILES] = listed(rec, FILES, str(path), ELF,
                                         [(program.start("leaf"), 8, "recorded")], program.BASE)
            sample, = program.replay(rec.file([*program.setup(rec, name=path),
                                               rec.sample(1, ip, chain=[IN_USER, ip])]))
            self.assertEqual(names(sample), [expected])

    def test_a_damaged_list_is_reported_and_its_intact_files_serve(self):
        for form in OLD_FILES, FILES:
            rec, records = self.phone(form)
            rec.features[form] = rec.pack("I", 3) + b"\xff" * 3 + rec.features[form] + b"cut"
            done = harness.unwcore("replay", "--format", "folded", b.save(rec.file(records)),
                                   status=None)
            self.assertIn("com.app.Main.run", done.stdout)
            self.assertIn("simpleperf's symbols is corrupt", done.stderr)
