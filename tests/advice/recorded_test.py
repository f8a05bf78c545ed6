# SPDX-License-Identifier: MIT
"""What is said of chains that came without a dump."""

import advised
import builder as b
import harness
from advised import causes, record, stacks, summary

CHAINS = b.PLAIN | b.CALLCHAIN
KEEP = "-fno-omit-frame-pointer"
RECURSION = """
volatile long sink;
void descend(int n) { if (n) descend(n - 1); else while (sink < 30000000) sink++; }
int main(void) { descend(200); }
"""


@harness.only_on_x86_64
class Real(advised.Case):
    @harness.only_with("zydis")
    def test_chains_that_reach_main_draw_no_advice(self):
        for flags in [KEEP, "-O0"], [KEEP, "-O0", "-static"]:
            text = summary(record(stacks(*flags), *["small"] * 3, call_graph="fp"))
            self.assertRegex(text.splitlines()[0],
                             r" [5-9]\d\.\d% (complete|reach)|100\.0% (complete|reach)")
            # Some C libraries keep frame pointers, and the chains are then complete.
            if "reach the start-up code" in text:
                cause = causes(text)[0]
                self.assertEqual((cause.why, cause.advice),
                                 ("only the C library's start-up frames are missing", ""))

    def test_the_limit_on_frames_is_named(self):
        folder = harness.scratch()
        (folder / "deep.c").write_text(RECURSION)
        program = harness.compile_program(folder / "deep", "-O0", folder / "deep.c")
        self.assert_no_advice(self.commonest(record(program, call_graph="fp,20")), "recorded",
                              "stops at 20 frames, the event's max-stack")
        with open("/proc/sys/kernel/perf_event_max_stack") as limit:
            if int(limit.read()) == 127:
                self.assert_no_advice(self.commonest(record(program, call_graph="fp")), "recorded",
                                      "127 frames, its limit kernel.perf_event_max_stack")


class HandBuilt(advised.Case):
    def why_no_stack(self, *samples, max_stack=0):
        recording = advised.made_by("perf", b.Event(CHAINS, max_stack=max_stack))
        return {cause.why for cause in causes(summary(b.save(recording.file([
            recording.sample(1, **sample) for sample in samples]))))}

    def test_a_missing_user_chain_is_not_always_a_missing_stack(self):
        kernel = {"ip": b.KERNEL_TEXT, "misc": b.KERNEL,
                  "chain": [b.IN_KERNEL, *[b.KERNEL_TEXT] * 3]}
        for samples, max_stack, words in (([kernel], 0, "kernel threads"),
                                          ([kernel], 3, "stops at 3 frames"),
                                          ([kernel, {}], 0, "has no user chain")):
            (why,) = self.why_no_stack(*samples, max_stack=max_stack)
            self.assertIn(words, why)
