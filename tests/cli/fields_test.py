# SPDX-License-Identifier: MIT
"""Tracepoint fields and data addresses in script and jsonl."""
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
