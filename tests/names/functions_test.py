# SPDX-License-Identifier: MIT
"""In outputs that add up, one function has one name, and one name means one function."""
import collections
import random
import re
import unittest

import builder
import consumers
import firefox
import harness
import naming
import scene
from scene import Sample

# Its callee returns to offset 0x10, as a scene expects.
FUNCTION = """
.p2align 8
.type "{0}", @function
"{0}": .cfi_startproc
push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16
mov %rsp, %rbp; .cfi_def_cfa_register %rbp
.ifc "{0}","_start"; .cfi_undefined %rip; .endif
.fill 10, 1, 0x90; call *%rax; nop; leave; ret
.cfi_endproc
.size "{0}", . - "{0}"
"""


def setUpModule():
    harness.need_x86_64()


def link(path, symbols, *flags):
    """A library whose functions lie 0x100 apart from file offset 0x1000 on."""
    path.parent.mkdir(exist_ok=True)
    source = path.with_suffix(".s")
    source.write_text("".join(map(FUNCTION.format, symbols)))
    harness.compile_program(path, "-shared", "-nostdlib", "-Wl,-z,separate-code", *flags, source)


class FileScene(scene.Scene):
    """The names in its stacks are the symbols of a library. Each stack gets the root _start."""

    def __init__(self, stacks):
        samples = [stack if isinstance(stack, Sample) else Sample(stack.split(), 1)
                   for stack in stacks]
        for sample in samples:
            sample.stack = ["_start", *sample.stack]
        super().__init__(samples)

    def _tasks(self):
        link(self.root / "lib.so", self.addresses)
        yield self.recording.mmap(1, scene.CODE, 1 << 24, "/lib.so", 10, offset=0x1000)
        for tid in {sample.tid for sample in self.samples}:
            yield self.recording.comm(2, b"app", 10, tid)


def totals_by_format(output):
    profile = scene.Profile(output("pprof"))
    totals = {"folded": scene.read_folded(output("folded")), "flamegraph": collections.Counter(),
              "pprof": profile.totals(profile.default_type),
              "firefox": firefox.Profile(output("firefox")).totals()}
    for path, (facts, _) in scene.read_flamegraph(output("flamegraph")).items():
        totals["flamegraph"][path[1:]] += int(facts.split()[0])
        totals["flamegraph"][path[1:-1]] -= int(facts.split()[0])
    return {name: {";".join(stack[2:]): count for stack, count in found.items()
                   if count > 0 and stack} for name, found in totals.items()}


class Case(unittest.TestCase):
    def check(self, expected, *options):
        """`expected` has pairs of a stack of symbols and how it is shown."""
        played = FileScene([stack for stack, _ in expected])
        for name, totals in totals_by_format(
                lambda name: played.output(name, "--no-stitch", *options)).items():
            self.assertEqual(totals, collections.Counter(shown for _, shown in expected), name)
        return played


class Clones(Case):
    def test_clones_count_as_their_function(self):
        suffixes = """.cold .cold.3 .part.0 .isra.0 .constprop.12 .lto_priv.0 .llvm.1234567890123
            .__uniq.2345678901234567890123456789 .localalias .localalias.1 .specialized.1 .__part.2
            .avx2 .avx512f.1 .default .default.2 .sse4_2 .sse4.2.0 .arch_haswell ._Msve2 .17
            .part.0.isra.0.cold .constprop.0.lto_priv.1 .__uniq.12.llvm.34.cold.1""".split()
        self.check([(f"main work{suffix} leaf", "main;work;leaf") for suffix in ["", *suffixes]])

    def test_other_dots_stay(self):
        self.check([(name, name) for name in """pkg.init.0 main.run.func1.2 main.T.cold a.b.part.1
            work.colder work.part work.resolver work.resume work._omp_fn.0 work._omp_fn.1
            .omp_outlined..2 libx.so.1""".split()]
                   + [("work._omp_fn.0.cold", "work._omp_fn.0"),
                      ("camlList.cold_12", "List.cold_12")])

    def test_jit_names_stay(self):
        played = scene.Scene([Sample(["main", "main.cold", "main.part.0"])])
        self.assertEqual(scene.read_folded(played.output("folded")), played.totals())

    def test_a_part_is_no_recursion_but_recursion_stays(self):
        self.check([("main f f.part.0", "main;f"), ("main f", "main;f"), ("f f.part.0", "f"),
                    ("main f f.part.0 g", "main;f;g"), ("main f f.cold.1", "main;f"),
                    ("main f f.part.0 f f.part.0", "main;f;f"), ("main f f", "main;f;f"),
                    ("main f.part.0 f.part.0", "main;f;f"), ("main f f.cold", "main;f;f"),
                    ("main f f.constprop.0", "main;f;f"), ("main g f.part.0", "main;g;f"),
                    ("main rt.new.abi0 rt.new", "main;rt.new"),
                    ("main rt.new rt.new.abi0", "main;rt.new")])

    def test_random_chains_agree_with_a_model_for_every_j(self):
        generator, stacks, samples = random.Random(5), collections.defaultdict(list), []
        expected = collections.Counter()
        for _ in range(3000):
            tid = generator.choice([10, 11, 16])
            stack = stacks[tid] = stacks[tid][:generator.randint(0, 8)] + generator.choices(
                ["f", "f.part.0", "f.cold", "g", "g.part.1"], k=generator.randint(1, 3))
            samples.append(Sample(["main", *stack], 1, tid=tid))
            expected[("app", "_start", "main", *(
                name[0] for name, callee in zip(stack, stack[1:] + [""])
                if "part" in name or not callee.startswith(name[0] + ".part")))] += 1
        played = FileScene(samples)
        for jobs in "1", "3":
            self.assertEqual(scene.read_folded(played.output("folded", "-j", jobs)), expected)
        profile = scene.Profile(played.output("pprof", "-j", "3"))
        self.assertEqual(profile.totals(profile.default_type), expected)

    def test_raw_names_and_single_samples_keep_their_suffixes(self):
        stack = ["main", "f", "f.part.0", "_Z1gi.cold", "_Z1gd"]
        played = self.check([(" ".join(stack), ";".join(stack))], "--no-demangle")
        [(_, frames)] = scene.read_script(played.output("script"))
        self.assertEqual([frame["symbol"] for frame in frames[2:-1]], ["f.part.0", "f", "main"])


class Overloads(Case):
    def setUp(self):
        harness.need_build_with("libiberty")

    def test_only_names_that_collide_get_parameters(self):
        pairs = [("main _ZN3Box4areaEi", "main;Box::area(int)"),
                 ("main _ZN3Box4areaEi.isra.0.cold", "main;Box::area(int)"),
                 ("_ZNK3Box4areaEi _ZNO3Box4areaEd", "Box::area(int) const;Box::area(double) &&"),
                 ("_ZN3Box4sizeEi", "Box::size"), ("_ZN3Box4sizeEi.cold", "Box::size"),
                 ("_Z3maxIiET_S0_ _Z3maxIiET_S0_S0_", "max<int>(int);max<int>(int, int)"),
                 ("log _Z3log3Box", "log;log(Box)"), ("_Z1fi _Z1fd.part.0", "f(int);f(double)"),
                 ("_Z1fd _Z1fd.part.0", "f(double)"),
                 ("_Z1fi._omp_fn.0", "f._omp_fn.0"),
                 ("_D3app3runFiZv _D3app3runFdZv", "app.run(int);app.run(double)")]
        self.check(pairs)
        self.check(pairs[::-1])

    def test_variants_and_instances_are_one_function(self):
        self.check([("_ZN3BoxC1Ei a b", "Box::Box;a;b"), ("_ZN3BoxC1Ei c", "Box::Box;c"),
                    ("_ZN3BoxC2Ei a b", "Box::Box;a;b"), ("_ZN3BoxC2Ei a", "Box::Box;a"),
                    ("_ZN3BoxD0Ev _ZN3BoxD2Ev", "Box::~Box"),
                    ("_ZN3BoxD2Ev _ZN3BoxD0Ev _ZN3BoxD2Ev", "Box::~Box;Box::~Box"),
                    ("_ZN3BagC1Ei", "Bag::Bag(int)"), ("_ZN3BagC2Ei", "Bag::Bag(int)"),
                    ("_ZN3BagC2Ev", "Bag::Bag()"),
                    ("_ZN3app4sort17h0123456789abcdefE", "app::sort"),
                    ("_ZN3app4sort17hfedcba9876543210E.llvm.77", "app::sort"),
                    ("_Z4pulli _Z4pulli.resume", "pull"),
                    ("_Z4pushi _Z4pushPZ4pushiE14_Z4pushi.Frame.actor", "push")])

    def test_ada_overloads_are_numbered(self):
        self.check([("__gnat_main pkg_E", "__gnat_main;pkg_E"), ("pkg__size__3", "pkg.size"),
                    ("pkg__area pkg__area__2.isra.0", "pkg.area;pkg.area#2")])

    def test_joined_frames_keep_their_guessed_share(self):
        played = FileScene([Sample(["main", f"_ZN3BoxC{n}Ev", f"parse{n}", f"leaf{n}"], tid=10 + n,
                                   dumped=int(i == 2)) for n in (1, 2) for i in range(4)])
        frames = scene.read_flamegraph(played.output("flamegraph"))
        self.assertEqual(frames["cpu-clock", "app", "_start", "main", "Box::Box"][0],
                         "8 samples, 100.00%, 25.0% stitched")

    def test_pprof_has_the_raw_names_and_shows_ours(self):
        played = FileScene(["main _Z1fi", "main _Z1fd.cold", "main _Z1gIiEvv", "main h.part.0",
                            "main h"])
        profile = scene.Profile(played.output("pprof"))
        self.assertEqual({(profile.text(item, 2), profile.text(item, 3))
                          for item in profile.functions.values()},
                         {("_start", ""), ("main", ""), ("f(int)", "_Z1fi"),
                          ("g<int>", "_Z1gIiEvv"),
                          ("f(double)", "_Z1fd.cold"), ("h", "h.part.0"), ("h", "")})
        (played.root / "p.pb.gz").write_bytes(played.output("pprof"))
        top = harness.run(consumers.pprof(), "-top", "-sample_index=samples",
                          played.root / "p.pb.gz").stdout
        self.assertEqual(set(re.findall(r"(?m)^ +\d.*%  (.*)$", top)),
                         {"_start", "main", "f(int)", "f(double)", "g<int>", "h"})
        self.assertRegex(top, r"(?m)^ +2 .*  h$")


# It recurses in line 4.
RECURSION = """\
    volatile int sink;
    void use(int);
    int walk(int n) {
        if (!n) return 1; int r = walk(n - 1); sink = r; return r + sink; }
    void work(int n) { if (__builtin_expect(!n, 1)) return; USES }
    void caller(int n) { work(n); work(n + 1); }
    struct Node { virtual ~Node() { sink = 1; } };
    void drop(Node *node) { delete node; }
    Node *make() { return new Node; }
    """.replace("USES", "use(n); " * 8)
COROUTINE = """
    #include <coroutine>
    volatile int sink;
    struct Task {
        struct promise_type {
            Task get_return_object() { return {}; }
            std::suspend_never initial_suspend() { return {}; }
            std::suspend_never final_suspend() noexcept { return {}; }
            void return_void() {}
            void unhandled_exception() {}
        };
    };
    Task push(int n) { sink = n; co_await std::suspend_always{}; sink = 2; }
    """


def leaves(*places, options=()):
    """The folded stacks of samples that have only a leaf, each at a path and a file offset."""
    recording = builder.Recording(builder.Event(builder.PLAIN))
    bases = {path: (i + 1) << 32 for i, path in enumerate(dict(places))}
    records = [recording.mmap(1, base, 1 << 28, str(path)) for path, base in bases.items()]
    records += [recording.sample(2, bases[path] + offset, period=1) for path, offset in places]
    done = harness.unwcore("replay", "--format", "folded", *options,
                           builder.save(recording.file(records)), text=False)
    return {";".join(stack[1:]): count for stack, count in scene.read_folded(done.stdout).items()}


class Binaries(unittest.TestCase):
    def test_stripped_functions_of_different_binaries_differ(self):
        root = harness.scratch()
        paths = {}
        for folder, build_id in (("a", "0x" + "1a" * 20), ("copy", "0x" + "1a" * 20),
                                 ("b", "0x" + "2b" * 20), ("none", "none"),
                                 ("alike", "0x" + "1a" * 19 + "00")):
            paths[folder] = root / folder / "libx.so"
            link(paths[folder], ["f", "g"], "-s", f"-Wl,--build-id={build_id}")
        a, copy, b, none, alike = ((path, 0x1010) for path in paths.values())
        self.assertEqual(leaves(a, copy), {"libx.so+0x1000": 2})
        self.assertEqual(leaves(b, a, copy, none, (paths["b"], 0x1110)), {
            "libx.so[1a1a1a1a]+0x1000": 2, "libx.so[2b2b2b2b]+0x1000": 1,
            f"{paths['none']}+0x1000": 1, "libx.so+0x1100": 1})
        self.assertEqual(len(leaves(a, alike, options=["--no-demangle"])), 2)

    def test_of_functions_inlined_in_themselves_only_recursion_is_shown(self):
        harness.need_build_with("libiberty")
        source = harness.scratch() / "inlined.cpp"
        source.write_text(RECURSION)
        program = harness.compile_program(source.with_suffix(""), "-O2", "-g", "-shared", "-fPIC",
                                          "-fno-semantic-interposition", "-nostdlib", source,
                                          compiler="g++")
        addresses = naming.code_addresses(program)
        truth = naming.by_llvm(program, addresses)
        depths = {1 + sum(line == 4 for _, _, line in frames[1:]) for frames in truth}
        if max(depths) < 2 or not any([name for name, _, _ in frames] == ["_Z4worki"] * 2
                                      for frames in truth):
            self.skipTest("this GCC does not inline functions in themselves")
        places = [(program, address) for address in addresses]
        found = leaves(*places)
        self.assertEqual(found.keys() - {"make;Node::Node"}, {
            "work", "caller", "caller;work", "make", "drop", "drop;Node::~Node", "Node::~Node",
            *(";".join(["walk"] * depth) for depth in depths)})
        cache = source.with_name("cache")
        harness.unwcore("cache", "add", "--cache-dir", cache, "--names", program)
        harness.run("strip", program)
        self.assertEqual(leaves(*places, options=["--cache-dir", cache]), found)

    def test_a_coroutine_that_inlines_its_body_is_one_frame(self):
        harness.need_build_with("libiberty")
        source = harness.scratch() / "coroutine.cpp"
        source.write_text(COROUTINE)
        program = harness.compile_program(source.with_suffix(""), "-std=c++20", "-O3", "-g",
                                          "-shared", "-fPIC", "-nostdlib", source, compiler="g++")
        found = leaves(*((program, address) for address in naming.code_addresses(program)))
        self.assertEqual({stack.split(";").count("push") for stack in found}, {1})

    def test_a_long_name_is_whole_or_an_error(self):
        harness.need_build_with("libiberty")
        path = harness.scratch() / "lib.so"
        mangled, broken = "_ZN1aIJ" + "1b" + "S0_" * 900 + "EE1fEv", "_Z" + "x" * 40000
        link(path, [mangled, broken])
        shown = "a<" + ", ".join("b" * 901) + ">::f"
        self.assertEqual(naming.own_names(path, [0x1000, 0x1100], "-w"), [shown, broken])
        self.assertEqual(naming.own_names(path, [0x1000, 0x1100], "-n", str(naming.MANGLED)),
                         [mangled, broken])

    def test_a_go_function_may_be_called_cold(self):
        harness.need("go")
        root = harness.scratch()
        (root / "main.go").write_text(
            "package main\n//go:noinline\nfunc cold() { println() }\nfunc main() { cold() }\n")
        harness.run("go", "build", "-o", "program", "main.go", cwd=root,
                    env={"HOME": consumers.REAL_HOME, "CGO_ENABLED": "0"})
        start = naming.functions(root / "program")["main.cold"].start - 0x400000
        self.assertEqual(leaves((root / "program", start)), {"main.cold": 1})
