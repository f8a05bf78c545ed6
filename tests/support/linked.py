# SPDX-License-Identifier: MIT
"""A program without a C library, to be mapped into hand-built recordings."""
import re

import harness


class Program:
    """A `bias` says how much higher than its own addresses it is loaded."""

    def __init__(self, source, *flags, compiler="gcc"):
        harness.need("readelf")
        self.path = harness.compile_program(
            harness.scratch() / "program", "-nostdlib", "-static", "-Wl,--eh-frame-hdr", *flags,
            harness.SOURCE / source, compiler=compiler)
        listing = harness.run("readelf", "-W", "--segments", "--syms", self.path).stdout
        self.offset, self.start, self.size = (int(field, 16) for field in re.search(
            r"LOAD +(\S+) (\S+) \S+ (\S+) \S+ R E", listing).groups())
        self.symbols = {name: int(vaddr, 16) for vaddr, name
                        in re.findall(r"\d+: ([0-9a-f]+) .* (\S+)$", listing, re.M)}

    def at(self, name, bias=0):
        return self.symbols[name] + bias

    def mmap(self, recording, bias=0):
        return recording.mmap(1, self.start + bias, self.size, str(self.path), offset=self.offset)
