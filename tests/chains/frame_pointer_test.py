# SPDX-License-Identifier: MIT
"""Code without a frame record of its own, where a step by the frame pointer would skip callers."""
import unittest

import assembled
from assembled import JIT, STACK, methods

INNER, OUTER, INTERPRETER = JIT + 0x140, JIT + 0x240, JIT + 0x340
PERF_MAP = "".join(f"{JIT + start:x} 100 {name}\n" for start, name in [
    (0x100, "inner"), (0x200, "outer"), (0x300, "Interpreter")])


class Stack:
    """Grows downwards from main's frame, as calls would make it."""

    def __init__(self, program=None):
        self.program = program or assembled.build("x86_64.S")
        self.words, self.fp = [0, "in_start", 0], STACK - 24

    @property
    def sp(self):
        return STACK - 8 * len(self.words)

    def push(self, *words):
        self.words[:0] = reversed(words)
        return self

    def enter(self, return_address):
        """A call of a function that makes a frame record."""
        self.push(return_address, self.fp)
        self.fp = self.sp
        return self

    def align(self, remainder):
        return self.push(0) if self.sp % 16 != remainder else self

    def unwind(self, pc, *arguments, **options):
        return self.program.unwind(
            pc, self.words, *arguments, sp=self.sp, fp=self.fp, **options)

    def chain(self, pc, *arguments, **options):
        return self.program.chain(
            pc, self.words, *arguments, sp=self.sp, fp=self.fp, **options)


ROOT = ["in_main_indirect", "in_start", "complete"]


class Leaves(unittest.TestCase):
    def test_jit_code_before_and_after_its_frame(self):
        stack = Stack().enter("in_main_indirect").align(0).push(OUTER)
        self.assertEqual(stack.chain(INNER), [INNER, OUTER, *ROOT])
        self.assertEqual(stack.chain(JIT + 0x108, "--strict", perf_map=PERF_MAP),
                         [JIT + 0x108, OUTER, *ROOT])
        self.assertEqual(stack.push(stack.fp).chain(INNER), [INNER, OUTER, *ROOT])
        self.assertEqual(stack.chain(JIT + 0x101, "--strict", perf_map=PERF_MAP),
                         [JIT + 0x101, OUTER, *ROOT])

    def test_a_word_that_may_be_stale_is_a_guess(self):
        sample = Stack().enter("in_main_indirect").align(0).push(OUTER).unwind(INNER)
        self.assertEqual(methods(sample)[:3], ["sample", "scan", "fp"])

    def test_a_word_that_cannot_be_the_caller_is_passed_over(self):
        for word in JIT + 0x200, "in_main_direct":
            stack = Stack().enter("in_main_indirect").enter(OUTER).push(word)
            self.assertEqual(stack.chain(INNER, perf_map=PERF_MAP), [INNER, OUTER, *ROOT])

    def test_a_stale_return_address_in_a_frame_of_v8_is_no_caller(self):
        context, function, argument_count = 0x2a5c0401001, 0x2a5c0402001, 2
        for stale in OUTER + 8, "in_calls_pointer":
            stack = Stack().enter("in_main_indirect").enter(OUTER)
            stack.push(context, function, argument_count, 0, stale)
            self.assertEqual(stack.chain(INNER, perf_map=PERF_MAP), [INNER, OUTER, *ROOT])
            # The leaf may yet be at its last instruction.
            self.assertEqual(methods(stack.unwind(INNER, perf_map=PERF_MAP))[1], "scan")

    def test_the_prologue_of_a_function_of_v8_has_its_caller_at_sp(self):
        stack = Stack().enter("in_main_indirect").push(0x2a5c0401001, 0x2a5c0402001, 2, OUTER)
        self.assertEqual(stack.chain(JIT + 0x108, perf_map=PERF_MAP), [JIT + 0x108, OUTER, *ROOT])

    def test_a_prologue_that_sets_fp_late(self):
        stack = Stack().enter("in_main_indirect")
        stack.push(OUTER, stack.fp, 15, 14)
        self.assertEqual(stack.chain(JIT + 0x105, perf_map=PERF_MAP), [JIT + 0x105, OUTER, *ROOT])

    def test_a_builtin_with_no_frame_yet(self):
        stack = Stack().enter("in_main_indirect").align(0).push(OUTER)
        self.assertEqual(stack.chain("in_builtin"), ["in_builtin", OUTER, *ROOT])

    def test_the_link_register_counts_if_it_leads_out_of_the_function(self):
        def chain(link):
            return assembled.build("aarch64.S", machine="aarch64").chain(
                INNER, [STACK + 16, "in_init", 0, "in_start"], fp=STACK, lr=link,
                perf_map=PERF_MAP)

        self.assertEqual(chain(OUTER), [INNER, OUTER, "in_init", "in_start", "complete"])
        for link in INNER - 8, "in_init":
            self.assertEqual(chain(link), [INNER, "in_init", "in_start", "complete"])


class Stubs(unittest.TestCase):
    def test_a_stub_without_a_record_keeps_its_caller(self):
        for call, locals_ in ("in_main_indirect", 1), ("in_main_direct", 1), ("in_main_direct", 41):
            stack = Stack().enter(call).push("in_calls_pointer", *[0] * locals_, OUTER)
            self.assertEqual(stack.chain("in_leaf"),
                             ["in_leaf", OUTER, "in_calls_pointer", call, "in_start", "complete"])
            self.assertEqual(methods(stack.unwind("in_leaf"))[2], "scan")

    def test_a_step_that_may_skip_jit_code_is_a_guess(self):
        stack = Stack().enter("in_main_indirect").align(0).push(OUTER, 0)
        self.assertEqual(methods(stack.unwind(INNER))[:2], ["sample", "scan"])
        self.assertEqual(methods(stack.push(INNER).unwind("in_leaf"))[:3],
                         ["sample", "cfi", "scan"])

    def test_a_direct_call_elsewhere_is_no_caller_of_jit_code(self):
        self.assertEqual(Stack().enter("in_main_direct").push(0, OUTER).chain("in_leaf"),
                         ["in_leaf", OUTER, "no-rule"])


class HotSpot(unittest.TestCase):
    def setUp(self):
        self.jvm = assembled.build("x86_64.S").copy_with(name="libjvm.so")

    def interpreter(self, in_call, relative=False, stub_words=12):
        """A frame of the interpreter, as it is during a call or after one."""
        stack = Stack(self.jvm).enter("in_main_indirect").push(*[0] * stub_words).enter(JIT + 0x500)
        last_sp = -11 % 2**64 if relative else stack.fp - 88
        return stack.push(stack.fp + 16, last_sp if in_call else 0, *[0] * 9)

    def test_compiled_code_below_the_interpreter_has_no_known_caller(self):
        for relative in False, True:
            stack = self.interpreter(True, relative)
            stack.push(INTERPRETER, stack.fp, 0, 0)
            self.assertEqual(stack.chain(OUTER), [OUTER, "no-rule"])
            self.assertEqual(stack.push(OUTER).chain("in_leaf"), ["in_leaf", OUTER, "no-rule"])

    def test_a_stale_record_at_sp_is_no_prologue(self):
        stack = self.interpreter(True)
        stack.push(INTERPRETER, stack.fp, 0, 0, INNER, stack.fp)
        self.assertEqual(stack.chain(OUTER, perf_map=PERF_MAP), [OUTER, "no-rule"])

    def test_a_stale_record_in_a_true_frame_changes_nothing(self):
        stack = self.interpreter(False)
        stack.push(INTERPRETER, stack.fp, 0, 0)
        self.assertEqual(stack.chain(OUTER), [OUTER, JIT + 0x500, *ROOT])

    def test_the_alignment_of_sp_tells_a_stale_return_address_from_a_true_one(self):
        stack = Stack(self.jvm).enter("in_main_indirect").align(0).enter(OUTER).push(0, OUTER)
        self.assertEqual(stack.chain(INNER, "--strict"), [INNER, OUTER, *ROOT])
        self.assertEqual(stack.push(INNER + 8).chain(INNER), [INNER, INNER + 8, OUTER, *ROOT])

    def test_spilled_numbers_are_not_taken_for_a_frame_of_v8(self):
        stack = Stack(self.jvm).enter("in_main_indirect").align(0).enter(OUTER)
        stack.push(1000003, 2000003, 2, 0, INNER + 8)
        self.assertEqual(stack.chain(INNER, perf_map=PERF_MAP), [INNER, INNER + 8, OUTER, *ROOT])

    def test_the_interpreter_calls_with_any_alignment(self):
        for stub_words in 12, 13:
            stack = self.interpreter(True, stub_words=stub_words).push(INTERPRETER)
            self.assertEqual(stack.chain(INNER), [INNER, INTERPRETER, JIT + 0x500, *ROOT])

    def test_the_interpreter_itself_has_its_callers(self):
        stack = self.interpreter(True)
        stack.push(INTERPRETER, stack.fp).enter(INTERPRETER).push(0, 0)
        self.assertEqual(stack.chain(INNER), [INNER, INTERPRETER, JIT + 0x500, *ROOT])

    def test_compiled_code_below_the_call_stub_has_no_known_caller(self):
        stack = Stack(self.jvm).enter("in_main_indirect").push(*[0] * 12)
        self.assertEqual(stack.chain(JIT + 0x500), [JIT + 0x500, *ROOT])
        stack.push(JIT + 0x500, stack.fp, 0, 0)
        self.assertEqual(stack.chain(OUTER), [OUTER, "no-rule"])
