# SPDX-License-Identifier: MIT
"""Chains whose callers are addresses within their calls, made from the true chains of ARM runs."""
import struct
import unittest

import builder as b
import emulated_fixtures as fixtures

BRANCH_FORMAT, CALL_STACK = 104 + 72, 1 << 11


def with_call_sites(name, before):
    """As by LBR, with each caller so many bytes before its return address."""
    chains = (sample.chain for sample in fixtures.run(name).truth.samples)

    def sample(regs, dump):
        callers = next(chains)[1:]
        return fixtures.words(0, len(callers),
                              *(word for caller in callers for word in (caller - before, 0, 0)))

    def header(out):
        dropped = b.REGS_USER | b.STACK_USER | b.DATA_SRC
        fields = fixtures.field(out, fixtures.SAMPLE_TYPE) & ~dropped
        struct.pack_into("<Q", out, fixtures.SAMPLE_TYPE, fields | b.BRANCH_STACK)
        struct.pack_into("<Q", out, BRANCH_FORMAT, CALL_STACK)

    fixtures.rewrite(name, "sites", sample, header)
    return fixtures.score(name, "sites")


class CallSites(unittest.TestCase):
    def test_each_becomes_its_return_address(self):
        for name, distances in ("thumb", (1, 2)), ("arm-fp", (1, 4)), ("a64", (1, 2, 4)):
            for before in distances:
                with self.subTest(name, before=before):
                    result = with_call_sites(name, before)
                    self.assertGreater(result.percent("right"), 60)
                    # Around a signal there is no call, and the given byte is still the one named.
                    for _, (sample, found, _) in result.verdicts:
                        self.assertEqual(len(found.frames), len(sample.chain))
                        for true, frame in zip(sample.chain, found.frames):
                            self.assertIn(frame.ip, (true, true - before + 1))
