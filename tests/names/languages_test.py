# SPDX-License-Identifier: MIT
"""Names as each language's compiler mangles them."""
import unittest

import harness
import naming


def setUpModule():
    harness.need_build_with("libiberty")


def write(files):
    root = harness.scratch()
    for name, text in files.items():
        (root / name).write_text(text)
    return root


def shown(program, *options):
    """By symbol, the name of each function."""
    functions = naming.functions(program)
    return dict(zip(functions, naming.own_names(
        program, [function.start for function in functions.values()], *options)))


class Languages(unittest.TestCase):
    def test_long_cxx_names(self):
        root = write({"long.cc": """
            #include <utility>
            namespace engine {
            template <int, long> struct option {};
            template <class...> struct solver { static void solve() {} };
            template <int... I> auto pick(std::integer_sequence<int, I...>)
            { return solver<option<I, 1000000007L * I>...>::solve; }
            }
            template <int N> auto pick()
            { return engine::pick(std::make_integer_sequence<int, N>()); }
            void *all[] = { (void *)pick<20>(), (void *)pick<60>(), (void *)pick<400>(),
                            (void *)pick<1500>() };
            """})
        program = harness.compile_program(root / "long", "-shared", "-fPIC", "-O1", "-fno-ipa-icf",
                                          root / "long.cc", compiler="g++")
        options = [f"engine::option<{i}, {1000000007 * i}l>" for i in range(400)]
        self.assertEqual({name for symbol, name in shown(program).items() if "5solve" in symbol},
                         {"engine::solver<...>::solve", *(
                             f"engine::solver<{', '.join(options[:count])} >::solve"
                             for count in (20, 60, 400))})

    def test_ada_beside_c(self):
        harness.need("gnatmake")
        root = write({
            "sums.ads": """package Sums is
                function Twice (X : Integer) return Integer;
                function Twice (X : Float) return Float;
                end;""",
            "sums.adb": """package body Sums is
                function Add (X : Integer) return Integer is (X + X) with Inline_Always;
                function Twice (X : Integer) return Integer is (Add (X));
                function Twice (X : Float) return Float is (X * 2.0);
                end;""",
            "hello.adb": """with Sums; procedure Hello is
                V : Integer := 1 with Volatile;
                procedure Inner is begin V := Sums.Twice (V); end;
                begin Inner; end;""",
            "other.c": "void foo__bar(void) {}"})
        harness.compile_program(root / "other.o", "-c", root / "other.c")
        harness.run("gnatmake", "-q", "-g", "hello", "-largs", "other.o", cwd=root)
        program = root / "hello"
        names = {symbol.split(".")[0]: name for symbol, name in shown(program).items()}
        for symbol, name in {"_ada_hello": "hello", "hello__inner": "hello.inner",
                             "sums__twice": "sums.twice", "sums__twice__2": "sums.twice",
                             "foo__bar": "foo__bar"}.items():
            self.assertEqual(names[symbol], name)
        start, size = naming.functions(program)["sums__twice"]
        self.assertIn(["sums.add", "sums.twice"], [
            [name.symbol for name in frames] for frames
            in naming.ask(program, range(start, start + size), "-n", str(naming.INLINE))])
        self.assertEqual(shown(program, "-n", str(naming.MANGLED))["sums__twice__2"],
                         "sums__twice__2")

    def test_c_names_that_look_mangled_stay(self):
        names = ["foo__bar", "foo_E", "_ada_foo", "camlet", "caml_alloc_1", "camlFoo__bar",
                 "_Dmux", "_Run"]
        root = write({"c.c": "".join(f"void {name}(void) {{}}\n" for name in names)})
        program = harness.compile_program(root / "c", "-shared", "-nostdlib", root / "c.c")
        self.assertEqual(shown(program), {name: name for name in names})

    def test_ocaml(self):
        harness.need("ocamlopt")
        root = write({"sums.ml": "let rec ( +| ) a b = if a = 0 then b else (a - 1) +| b + 1\n"
                                 "let twice x = x +| x\n"})
        harness.run("ocamlopt", "-c", "sums.ml", cwd=root)
        program = harness.compile_program(root / "sums", "-nostdlib", "-static", root / "sums.o",
                                          "-Wl,--unresolved-symbols=ignore-all,-e0")
        self.assertRegex(" ".join(sorted(shown(program).values())),
                         r"Sums\.\+\|_\d+ Sums\.entry Sums\.twice_\d+")

    def test_d(self):
        root = write({"sums.d": """module sums;
            struct Box(T) { T twice(T x) const { return x + x; } }
            int use(Box!int box) { return box.twice(1); }"""})
        program = harness.compile_program(root / "sums", "-shared", "-fPIC", "-fno-druntime",
                                          "-nostdlib", root / "sums.d", compiler="gdc")
        self.assertEqual(set(shown(program).values()), {"sums.use", "sums.Box!(int).Box.twice"})
