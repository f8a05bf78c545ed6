# SPDX-License-Identifier: MIT
"""Samples that the tests lay out word by word, in programs that are assembled from this folder."""
import copy
import functools
import pathlib

import builder
import harness
import linked

HERE = pathlib.Path(__file__).parent
STACK = 0x7ffd00000000
JIT = 0x7f0000000000
PAGE = 4096
# By perf's numbers.
REGISTERS = {"x86_64": {"result": 0, "rbx": 1, "fp": 6, "sp": 7, "pc": 8},
             "aarch64": {"result": 0, "fp": 29, "lr": 30, "sp": 31, "pc": 32}}
MASKS = {"x86_64": builder.X86_64_MASK, "aarch64": 2**33 - 1}


class Program(linked.Program):
    def __init__(self, source, *flags, machine):
        harness.need("ld.lld")
        super().__init__(HERE.resolve() / source, f"--target={machine}-linux-gnu", "-fuse-ld=lld",
                         *flags, compiler="clang")
        self.machine = machine

    def copy_with(self, *options, name="copy"):
        """The same program after objcopy, with the same symbols for the test's use."""
        harness.need("llvm-objcopy")
        other = copy.copy(self)
        other.path = harness.scratch() / name
        harness.run("llvm-objcopy", *options, self.path, other.path)
        return other

    def address(self, word):
        return self.at(word) if isinstance(word, str) else word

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
            self.mmap(recording),
            recording.mmap(1, JIT, 16 * PAGE, "//anon"),
            recording.sample(2, self.address(pc), regs=values,
                             stack=recording.words(*map(self.address, stack)))]))
        return harness.replay(data, *arguments)[0]

    def chain(self, *arguments, **options):
        """The addresses of the frames, as symbols where one is equal, and then the end."""
        sample = self.unwind(*arguments, **options)
        names = {address: name for name, address in self.symbols.items()
                 if name.startswith("in_")}
        ips = (int(frame["ip"], 16) for frame in sample["frames"])
        return [*(names.get(ip, ip) for ip in ips), sample["end"]]


@functools.cache
def build(source, *flags, machine="x86_64"):
    return Program(source, *flags, machine=machine)


def methods(sample):
    return [frame["method"] for frame in sample["frames"]]
