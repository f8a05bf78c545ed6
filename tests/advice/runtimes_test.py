# SPDX-License-Identifier: MIT
"""JIT code and Go get the advice of their runtime, never that for native code."""
import advised
import builder
import harness
from advised import causes, options_in, record, summary

JAVA = """
public class Work {
    static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    public static void main(String[] arguments) {
        for (int i = 0; i < 60; i++)
            fib(30);
    }
}
"""
LUA = "local sum = 0 for i = 1, 2000000 do sum = sum + math.sin(i) end"
GO = """
package main

var sink []byte

//go:noinline
func deep(n int) int {
    var words [200]int
    words[n] = n
    if n > 0 {
        return deep(n-1) + words[n/2]
    }
    for i := 0; i < 1000000; i++ {
        sink = make([]byte, 64)
    }
    return 0
}

func main() { deep(12) }
"""


class RealRuntimes(advised.Case):
    def test_java(self):
        folder = harness.compile_java(JAVA)

        def run(*options, **more):
            return record("java", "-XX:-UsePerfData", *options, "Work", cwd=folder,
                          flags=["-F", "500"], call_graph="dwarf,32768", **more)

        def short_in_jit(recording):
            got = harness.stats(recording)
            return sum(sum(module["ends"].values()) for module in got["modules"]
                       if module["path"].endswith(".map")) / got["samples"]

        plain = run()
        advice = self.commonest(plain).advice
        self.assertEqual(advice, "run java with -XX:+PreserveFramePointer")
        self.assertNotIn("unwind-tables", summary(plain))
        again = run(env={"JAVA_TOOL_OPTIONS": options_in(advice)[0]})
        self.assertLess(short_in_jit(again), short_in_jit(plain) / 4)
        self.assertNotIn("PreserveFramePointer", summary(again))

        for flags in [], ["-XX:+PreserveFramePointer"]:
            walked = record("java", "-XX:-UsePerfData", *flags, "Work", cwd=folder, call_graph="fp")
            self.assertEqual(
                {cause["advice"].partition("; ")[2] for cause in harness.stats(walked)["causes"]
                 if "left out unmarked" in cause["advice"]},
                set() if flags and advised.has_command(walked)
                else {"run java with -XX:+PreserveFramePointer, if it was not"})

    def test_luajit(self):
        harness.need("luajit")
        cause = self.commonest(record("luajit", "-e", LUA))
        self.assert_no_advice(cause, cause.reason, "LuaJIT's traces")

    def test_a_goroutine_is_not_measured_by_the_heap_that_it_lies_in(self):
        harness.need("go")
        folder = harness.scratch()
        (folder / "main.go").write_text(GO)
        harness.run("go", "build", "-o", "deep", "main.go", cwd=folder)
        found = causes(summary("--no-stitch", record(folder / "deep")))
        advice = next(cause.advice for cause in found if cause.reason == "truncated")
        again = record(folder / "deep", flags=["-F", "500", *options_in(advice)[:2]])
        self.assertEqual({sample["end"] for sample in harness.replay(again, "--strict")
                          if "main.main" in harness.symbols(sample)}, {"complete"})


class HandBuilt(advised.Case):
    """Each process has one sample in JIT code whose frame pointer leads nowhere."""

    def summarise(self, command, *processes, event=builder.DWARF):
        recording = advised.made_by(command, builder.Event(event))
        records, library = [], advised.CODE + (1 << 20)
        for pid, (comm, runtime) in enumerate(processes, 1):
            records += [recording.comm(1, comm, pid),
                        recording.mmap(1, advised.CODE, 4096, "//anon", pid),
                        recording.mmap(1, library, 4096, f"/gone/{runtime}", pid)]
            records += [recording.sample(2, ip, pid, regs=advised.regs(ip, 1), stack=bytes(64),
                                         chain=[builder.IN_USER, ip] * (event != builder.DWARF))
                        for ip in (advised.CODE, library)]
        text = harness.unwcore("stats", builder.save(recording.file(records))).stdout
        return {(cause.why.split()[0], cause.advice) for cause in causes(text)
                if cause.reason != "no-binary" and "missing" not in cause.why}

    def test_each_process_has_the_advice_of_its_own_runtime(self):
        self.assertEqual(
            self.summarise("perf record -a", ("pool-1", "libjvm.so"), ("app", "libnode.so.108"),
                           ("app", "libcoreclr.so"), ("nginx", "libluajit-5.1.so.2"),
                           ("python3", "libc.so.6"), ("app", "libc.so.6")),
            {("Java's", "run java with -XX:+PreserveFramePointer"), ("V8's", ""), (".NET's", ""),
             ("LuaJIT's", ""), ("CPython's", ""), ("JIT", "")})

    def test_the_option_is_not_advised_if_it_was_given(self):
        self.assertEqual(self.summarise("perf record java -XX:+PreserveFramePointer Main",
                                        ("java", "libjvm.so")), {("the", "")})

    def test_a_dump_is_not_advised_for_java_without_frame_pointers(self):
        self.assertEqual(self.summarise("perf record -g java Main", ("java", "libjvm.so"),
                                        event=builder.PLAIN | builder.CALLCHAIN),
                         {("Java's", "run java with -XX:+PreserveFramePointer")})
