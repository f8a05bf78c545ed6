# SPDX-License-Identifier: MIT
"""Samples that the tests lay out word by word, in programs that are assembled from this folder."""
import functools
import pathlib
import re

import builder
import harness

HERE = pathlib.Path(__file__).parent
STACK = 0x7ffd00000000
JIT = 0x7f0000000000
PAGE = 4096
# By perf's numbers.
REGISTERS = {"x86_64": {"result": 0, "rbx": 1, "fp": 6, "sp": 7, "pc": 8},
             "aarch64": {"result": 0, "fp": 29, "lr": 30, "sp": 31, "pc": 32}}
MASKS = {"x86_64": builder.X86_64_MASK, "aarch64": 2**33 - 1}


class Program(dict):
    """Maps each symbol to its address."""

    def __init__(self, path, machine):
        rows = (line.split() for line in harness.run("readelf", "-sW", path).stdout.splitlines())
        super().__init__((row[7], int(row[1], 16)) for row in rows
                         if len(row) == 8 and row[0][:-1].isdigit())
        self.path, self.machine = path, machine
        self.offset, self.start, self.size = (int(field, 16) for field in re.search(
            r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E",
            harness.run("readelf", "-lW", path).stdout).groups())

    def copy_with(self, *options, name="copy"):
        """The same program after objcopy, with the same symbols for the test's use."""
        other = Program(self.path, self.machine)
        other.path = harness.scratch() / name
        harness.need("llvm-objcopy")
        harness.run("llvm-objcopy", *options, self.path, other.path)
        return other

    def address(self, word):
        return self[word] if isinstance(word, str) else word

    def unwind(self, pc, stack, *arguments, perf_map="", **registers):
        """The sample as jsonl has it. A word of the stack, or a register, may name a symbol."""
        recording = builder.Recording(builder.Event(builder.DWARF, mask=MASKS[self.machine]),
                                      machine=self.machine)
        numbers = REGISTERS[self.machine]
        values = {numbers[name]: self.address(value)
                  for name, value in {"pc": pc, "sp": STACK, **registers}.items()}
        data = harness.scratch() / "perf.data"
        data.with_name("perf-1.map").write_text(perf_map)
        data.write_bytes(recording.file([
            recording.mmap(1, self.start, self.size, str(self.path), offset=self.offset),
            recording.mmap(1, JIT, 16 * PAGE, "//anon"),
            recording.sample(2, self.address(pc), regs=values,
                             stack=recording.words(*map(self.address, stack)))]))
        return harness.replay(data, *arguments)[0]

    def chain(self, *arguments, **options):
        """The addresses of the frames, as symbols where one is equal, and then the end."""
        sample = self.unwind(*arguments, **options)
        names = {address: name for name, address in self.items() if name.startswith("in_")}
        ips = (int(frame["ip"], 16) for frame in sample["frames"])
        return [*(names.get(ip, ip) for ip in ips), sample["end"]]


@functools.cache
def build(source, *flags, machine="x86_64", name="program"):
    harness.need("clang", "ld.lld", "readelf")
    path = harness.scratch() / name
    harness.run("clang", f"--target={machine}-linux-gnu", "-nostdlib", "-fuse-ld=lld", "-no-pie",
                "-Wl,--eh-frame-hdr", "-o", path, HERE / source, *flags)
    return Program(path, machine)


def methods(sample):
    return [frame["method"] for frame in sample["frames"]]
