# SPDX-License-Identifier: MIT
"""Reads the summary as a user does, and makes the recordings that the advice is about."""
import collections
import functools
import re
import unittest

import builder
import harness

VERSION, CMDLINE, SIMPLEPERF_INFO = 5, 11, 129
CODE, SP = 0x7f0000000000, 0x7ffffff00000
X86_BP = 6
Cause = collections.namedtuple("Cause", "chains reason why advice command")


def summary(*arguments, **options):
    return harness.unwcore("replay", "--no-symbols", "--format", "folded", *arguments,
                           **options).stderr


def causes(text):
    """The causes in a summary, the commonest first."""
    return [Cause(int(chains), *rest) for chains, *rest in re.findall(
        r"^  (\d+) \([\d.]+%\) ([a-z-]+): ([^;\n]*)(?:; (.*))?\n +(.*)$", text, re.M)]


def advice_after(words, text):
    """What the line with these words advises, or ""."""
    (line,) = [line for line in text.splitlines() if words in line]
    return line.partition("; ")[2]


def options_in(advice):
    """The words of the options that end a piece of advice."""
    return advice[re.search(r"(^| )-", advice).start():].split()


@functools.cache
def stacks(*flags):
    return harness.compile_program(harness.scratch() / "stacks", "-O2", "-Wl,--build-id,-z,now",
                                   "-fno-stack-clash-protection", *flags,
                                   harness.SOURCE / "tests/advice/stacks.c")


def record(*command, flags=(), fills_cache=False, **options):
    return harness.record(builder.new_path(), *command, flags=["-N"] * (not fills_cache) + [*flags],
                          **options)


def has_command(recording):
    """Whether this perf notes its arguments."""
    return b"record\0" in recording.read_bytes()[-(1 << 16):]


def ends_in_leaf(recording, *arguments):
    """How the chains of the samples in leaf() end."""
    return {sample["end"] for sample in harness.replay(recording, *arguments)
            if harness.symbols(sample)[:1] == ["leaf"]}


def made_by(command, *events, version="6.1.0", **options):
    """A builder of recordings whose header names this command line."""
    recording = builder.Recording(*events or [builder.Event(builder.DWARF)], **options)
    words = command.split()
    if words[0] == "simpleperf":
        recording.features[SIMPLEPERF_INFO] = b"simpleperf_version\0001.build.0\0"
    else:
        recording.features[VERSION] = recording.string(version)
    recording.features[CMDLINE] = recording.pack("I", len(words)) + b"".join(
        map(recording.string, words))
    return recording


def regs(ip, bp=0):
    return {builder.X86_SP: SP, builder.X86_IP: ip, X86_BP: bp}


class Case(unittest.TestCase):
    def commonest(self, *arguments, **options):
        text = summary(*arguments, **options)
        self.assertTrue(causes(text), text)
        return causes(text)[0]

    def assert_no_advice(self, cause, reason, why):
        self.assertEqual((cause.reason, cause.advice), (reason, ""), cause)
        self.assertIn(why, cause.why)
