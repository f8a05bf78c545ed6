# SPDX-License-Identifier: MIT
"""SVE frames, signed and tagged pointers and 52-bit addresses, in hand-built samples."""
import functools
import unittest

import builder
import harness
import linked

FP, LR, SP, PC, VG = 29, 30, 31, 32, 46
STACK = 0xffff_ffff_0000
SIGNED = ["with_pc", "with_pc_by_libdw", "with_state", "with_state_by_libdw", "with_b_key",
          "with_b_key_by_libdw"]


@functools.cache
def program():
    return linked.Program("tests/arm/current.S", "-Wl,--build-id", compiler="aarch64-linux-gnu-gcc")


class Stack:
    """A thread's state, built by making calls from _start on."""

    def __init__(self, vg=4, top=STACK, bias=0, signature=0):
        self.vg, self.bias, self.signature = vg, bias, signature
        self.sp, self.fp, self.lr = top, 0, 0
        self.words, self.names = [], []
        self.call("_start", "in_start").record().call("top")

    def at(self, label):
        return program().at(label, self.bias)

    def push(self, *words):
        self.words[:0] = words
        self.sp -= 8 * len(words)
        return self

    def vector(self):
        return self.push(*[0x5555] * self.vg)

    def record(self, *above, sets_fp=True):
        self.push(self.fp, self.lr | self.signature, *above)
        self.fp = self.sp if sets_fp else self.fp
        return self

    def call(self, name, label=None):
        self.names.insert(0, name)
        self.lr = self.at(label or f"in_{name}")
        return self

    def interrupt(self, name):
        """The kernel's frame for a handler, whose registers follow 312 bytes of other things."""
        self.push(*[0] * (39 + 29), self.fp, self.lr, self.sp, self.at(f"in_{name}"), *[0] * 514)
        self.names.insert(0, name)
        return self.call(None, "trampoline")

    def recording(self, label="leaf", has_vg=True, pc_bits=0):
        rec = builder.Recording(builder.Event(builder.DWARF, mask=(1 << 33) - 1 | has_vg << VG),
                                machine="aarch64")
        pc = self.at(label) | pc_bits
        regs = {FP: self.fp, LR: self.lr, SP: self.sp, PC: pc, VG: self.vg}
        sample = rec.sample(2, pc, regs=regs, stack=rec.words(*self.words, 0, 0))
        return builder.save(rec.file([program().mmap(rec, self.bias), sample]))

    def unwind(self, *arguments, **options):
        return harness.replay(self.recording(**options), *arguments)[0]


def methods(sample):
    return [frame["method"] for frame in sample["frames"]]


class Case(unittest.TestCase):
    def check(self, stack, *arguments, leaf="leaf", **options):
        """The chain has to be whole, and from tables alone but for a signal trampoline."""
        sample = stack.unwind(*arguments, **options)
        found = [None if name not in stack.names + [leaf] else name
                 for name in harness.symbols(sample)]
        self.assertEqual((found, sample["end"]), ([leaf, *stack.names], "complete"))
        self.assertEqual(methods(sample).count("cfi"), len(list(filter(None, stack.names))))


def without_fp(stack, name="vector_without_fp"):
    return stack.record(sets_fp=False).vector().call(name)


def everything(stack, name):
    return stack.vector().push(*[7] * 10, stack.fp, stack.lr).vector().call(name)


class Vectors(Case):
    def test_in_a_leaf(self):
        for vg in 2, 4, 32:
            self.check(Stack(vg).vector(), leaf="vector_leaf", label="in_vector_leaf")

    def test_in_callers(self):
        self.check(Stack().record().vector().call("vector_below_record"))
        self.check(without_fp(Stack(8)))
        self.check(without_fp(Stack(), "vector_by_libdw"))

    def test_every_register_has_an_expression(self):
        for name in "everything", "everything_by_libdw":
            # The function above it finds its frame by the restored frame pointer.
            self.check(everything(Stack().record(4, 0).call("changes_mode"), name))

    def test_beyond_a_signal(self):
        self.check(Stack().record(sets_fp=False).vector().interrupt("vector_without_fp"))

    def test_a_saved_length_holds_for_the_callers(self):
        stack = without_fp(Stack(vg=2)).record(2, 0).call("changes_mode")
        stack.vg = 8
        self.check(without_fp(stack))

    def test_without_the_length_only_a_frame_pointer_helps(self):
        sample = without_fp(without_fp(Stack())).unwind(has_vg=False)
        self.assertEqual((harness.symbols(sample), sample["end"]),
                         (["leaf", "vector_without_fp"], "no-register"))
        stack = Stack().record().vector().call("vector_below_record")
        self.assertEqual(harness.symbols(stack.unwind(has_vg=False)), ["leaf", *stack.names])


class Pointers(Case):
    def test_each_kind_of_signing_keeps_its_table(self):
        for name in SIGNED:
            with self.subTest(name):
                self.check(Stack(signature=0x55 << 48).record(sets_fp=False).call(name))

    def test_each_size_of_address(self):
        for bits in 39, 42, 47, 48, 52:
            for bias in 0, (1 << bits) - (1 << 30):
                with self.subTest(bits=bits, bias=bias):
                    stack = Stack(top=(1 << bits) - 4096, bias=bias,
                                  signature=(1 << 55) - (1 << bits))
                    self.check(stack.record().call("with_pc"))

    def test_a_signed_or_tagged_pc_is_not_the_kernels(self):
        for bits in 0x7f << 48, 0xb4 << 56, 0xff7f << 48:
            self.check(Stack(signature=bits).record().call("with_pc"), pc_bits=bits)

    def test_a_tagged_stack(self):
        stack = Stack(top=0xb4 << 56 | STACK, signature=0x55 << 48)
        self.check(stack.record().call("with_pc"))

    def test_a_recorded_chain_loses_its_signatures(self):
        for bits in 39, 48, 52:
            bias, signature = (1 << bits) - (1 << 30), (1 << 55) - (1 << bits)
            rec = builder.Recording(builder.Event(builder.PLAIN | builder.CALLCHAIN),
                                    machine="aarch64")
            chain = [program().at(label, bias) | signature for label in ("in_top", "in_start")]
            sample, = harness.replay(builder.save(rec.file([
                program().mmap(rec, bias),
                rec.sample(2, chain[0], chain=[builder.IN_USER, *chain])])))
            self.assertEqual(harness.symbols(sample), ["top", "_start"])


class Cached(Case):
    def test_the_rules_are_stored_and_read_back(self):
        folder = harness.scratch()
        stack = without_fp(Stack(vg=2)).record(2, 0).call("changes_mode")
        stack.vg = 8
        without_fp(stack).record().call("with_pc")
        self.check(stack, "--cache-dir", folder)
        listing = harness.unwcore("cache", "list", "--cache-dir", folder).stdout
        self.assertEqual(listing.count(".eh_frame"), 1)
        self.check(stack, "--cache-dir", folder)
