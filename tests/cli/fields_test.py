# SPDX-License-Identifier: MIT
"""Tracepoint fields and data addresses in script and jsonl."""
import json
import os
import struct
import unittest

import builder
import harness
from builder import Event, Recording
from harness import unwcore

PRECISE = (15, 16, 18, 20)  # the bits of an event's attribute that say precise_ip is 3


def headers(script):
    return [line for line in script.split("\n") if line and line[0] != "\t"]


def squeezed(lines):
    """perf pads some columns to the widest value of the recording."""
    return [" ".join(line.split()) for line in lines]


def accesses(name, *addresses, **attributes):
    made = Recording(Event(builder.PLAIN | builder.ADDR, config=2, name=name, **attributes))
    return builder.save(made.file([made.comm(1, "app"), *(
        made.sample(2000, addr=address) for address in addresses)]))


class DataAddresses(unittest.TestCase):
    def test_layout(self):
        path = accesses("page-faults", 0x7000, 0, 0xffff888004a1c001)
        start = "app     1     0.000002:        250 page-faults: "
        self.assertEqual(headers(unwcore("replay", path).stdout),
                         [start + "            7000", start, start + "ffff888004a1c001"])
        self.assertEqual([sample.get("data_addr") for sample in harness.replay(path)],
                         ["0x7000", None, "0xffff888004a1c001"])
        self.assertEqual(headers(unwcore("replay", "--no-fields", path).stdout), [start] * 3)
        self.assertNotIn("data_addr", harness.replay(path, "--no-fields")[0])

    def test_the_lines_of_precise_cycles_still_end_with_the_event(self):
        for name, is_shown in [("cycles:P", False), ("cpu_core/instructions/ppp", False),
                               ("cpu_core/mem-loads,ldlat=30/P", True)]:
            path = accesses(name, 0x7000, flags=PRECISE)
            self.assertEqual(headers(unwcore("replay", path).stdout)[0].split()[-1],
                             "7000" if is_shown else name + ":")
            self.assertEqual(harness.replay(path)[0]["data_addr"], "0x7000")

    def test_real_page_faults_have_the_addresses_that_perf_shows(self):
        path = harness.record(builder.new_path(), "true", event="page-faults/period=1/u",
                              flags=["-d"])
        theirs = harness.run("perf", "script", "-G", "-F", "addr", "-i", path).stdout.split()
        self.assertGreater(len(theirs), 10)
        self.assertEqual([line.split()[-1] for line in headers(unwcore("replay", path).stdout)],
                         theirs)
        self.assertEqual([sample["data_addr"][2:] for sample in harness.replay(path)], theirs)


FORMAT = b"""name: open
ID: 7
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:long offset;\toffset:8;\tsize:8;\tsigned:1;
\tfield:unsigned long page;\toffset:16;\tsize:8;\tsigned:0;
\tfield:u8 mac[4];\toffset:24;\tsize:4;\tsigned:0;
\tfield:char path[40];\toffset:28;\tsize:40;\tsigned:0;

print fmt: "offset=%ld path=%s", REC->offset, REC->path
"""


def opens(*samples):
    """A recording of one tracepoint. Each sample is its period, offset, page and path."""
    made = Recording(Event(builder.PLAIN | builder.RAW, kind=2, config=7, name="fs:open"))
    made.features[builder.TRACING_DATA] = b"".join([
        b"\x17\x08\x44tracing0.6\0", made.pack("BBI", 0, 8, 4096),
        b"header_page\0", made.words(0), b"header_event\0", made.words(0), made.pack("II", 0, 1),
        b"fs\0", made.pack("IQ", 1, len(FORMAT)), FORMAT, made.pack("IIQ", 0, 0, 0)])
    return builder.save(made.file([made.comm(1, "app"), *(
        made.sample(2000, period=period,
                    raw=struct.pack("<H6xqQ4s40s", 7, offset, page, b"\xff\0\1\2", path))
        for period, offset, page, path in samples)]))


class Tracepoints(unittest.TestCase):
    def setUp(self):
        if "+libtraceevent" not in unwcore("--version").stdout:
            self.skipTest("this build has no libtraceevent")

    def test_layout(self):
        path = opens((1, -5, 0, b"/etc"), (30, 6, 0, b"/tmp"))
        start = "app     1     0.000002: "
        self.assertEqual(headers(unwcore("replay", path).stdout),
                         [start + "         1 fs:open: offset=-5 path=/etc",
                          start + "        30 fs:open: offset=6 path=/tmp"])
        self.assertEqual(headers(unwcore("replay", "--no-fields", path).stdout)[0],
                         start + "         1 fs:open: ")
        self.assertFalse({"fields", "field_text"} & set(harness.replay(path, "--no-fields")[0]))

    def test_jsonl_has_typed_fields(self):
        (sample,) = harness.replay(opens((1, -5, 9, b"x" * 40)))
        self.assertEqual(sample["fields"],
                         {"offset": -5, "page": 9, "mac": [255, 0, 1, 2], "path": "x" * 40})
        self.assertEqual(sample["field_text"], "offset=-5 path=" + "x" * 40)

    def test_numbers_survive_a_reader_that_uses_doubles(self):
        numbers = [(0, 0), (-2**53 + 1, 2**53 - 1), (-2**53 - 1, 2**53 + 1), (-2**63, 2**64 - 1),
                   (2**63 - 1, 2**63)]
        path = opens(*((1, offset, page, b"") for offset, page in numbers))
        lines = unwcore("replay", "--format", "jsonl", path).stdout.splitlines()
        read = [json.loads(line, parse_int=float)["fields"] for line in lines]
        self.assertEqual([tuple(int(value, 16) if isinstance(value, str) else value
                                for value in (fields["offset"], fields["page"]))
                          for fields in read], numbers)

    def test_a_field_cannot_forge_a_frame_or_a_sample(self):
        forged = b"\n\t1 evil (x)\n\nb 2 3.0: e:\r\x1b\xff\"}"
        path = opens((1, 0, 0, forged))
        script, plain = (unwcore("replay", *more, path).stdout for more in ([], ["--no-fields"]))
        self.assertEqual(script.count("\n"), plain.count("\n"))
        self.assertIn(r"path=\x0a\x091 evil (x)\x0a\x0ab 2 3.0: e:\x0d\x1b\xff", script)
        self.assertEqual([sample["fields"]["path"] for sample in harness.replay(path)],
                         [forged.decode(errors="replace")])

    def test_each_of_many_samples_keeps_its_own_fields(self):
        path = opens(*((1, number, 0, b"%d" % number) for number in range(5000)))
        for jobs in 1, 4:
            self.assertEqual([line.split(": ")[-1]
                              for line in headers(unwcore("replay", "-j", jobs, path).stdout)],
                             [f"offset={number} path={number}" for number in range(5000)])

    @unittest.skipUnless(os.access("/sys/kernel/tracing/events", os.R_OK), "no tracepoints")
    def test_real_lines_are_those_of_perf(self):
        path = builder.new_path()
        harness.need("perf")
        done = harness.run("perf", "record", "--no-bpf-event", "-e", "sched:sched_switch", "-g",
                           "-o", path, "sh", "-c", "sleep 0.01; sleep 0.01", status=None)
        if done.returncode:
            harness.perf_failed(done.stderr)
        theirs = squeezed(headers(
            harness.run("perf", "script", "-F", "+period", "-i", path).stdout))
        self.assertIn("prev_comm=", theirs[0])
        self.assertEqual(squeezed(headers(unwcore("replay", path).stdout)), theirs)
