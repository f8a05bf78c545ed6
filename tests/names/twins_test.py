# SPDX-License-Identifier: MIT
"""Functions that were folded into one: the name, inline frames and lines are all of one of them."""
import itertools
import unittest

import harness
import naming

TWINS = naming.PROGRAMS / "twins.c"
SOURCE_LINES = [""] + TWINS.read_text().splitlines()


def compile_units(compiler, *flags):
    folder = harness.scratch()
    return [harness.compile_program(folder / f"{unit}.o", "-c", "-O2", "-g", f"-D{unit}",
                                    "-ffunction-sections", *flags, TWINS, compiler=compiler)
            for unit in ("FIRST_UNIT", "SECOND_UNIT")]


class Twins(unittest.TestCase):
    def check(self, units, linker):
        harness.need(f"ld.{linker}")
        binary = units[0].with_name("folded")
        harness.run(f"ld.{linker}", "--entry=0", "--defsym=sink=4096", "--icf=all", "-o", binary,
                    *units)
        functions = naming.functions(binary)
        self.assertLessEqual(len(set(functions.values())), 2)
        self.assertGreater(len(functions), 2)  # gold drops the symbol of a folded static function
        for start, size in set(functions.values()):
            self.check_frames(naming.ask(binary, range(start, start + size), "-n",
                                         naming.INLINE | naming.LINES))

    def check_frames(self, found):
        own, = {names[-1].symbol for names in found}
        self.assertEqual({name.symbol for names in found for name in names}, {own, f"in_{own}"})
        for name in itertools.chain(*found):
            if name.line:
                self.assertIn(f"/* {name.symbol} */", SOURCE_LINES[name.line])

    def test_in_one_unit_and_across_units(self):
        harness.need_build_with("libiberty")
        for compiler, *flags in (("gcc", "-fno-ipa-icf"), ("gcc", "-fno-ipa-icf", "-xc++"),
                                 ("clang", "-gsplit-dwarf")):
            units = compile_units(compiler, *flags)
            for linker, step in itertools.product(("gold", "lld"), (1, -1)):
                with self.subTest(compiler=compiler, flags=flags, linker=linker, step=step):
                    self.check(units[::step], linker)

    def test_a_twin_whose_symbol_is_gone(self):
        harness.need("ld.gold")
        unit, _ = compile_units("gcc", "-fno-ipa-icf")
        binary = unit.with_name("folded")
        harness.run("ld.gold", "--entry=0", "--defsym=sink=4096", "--icf=all", "-o", binary, unit)
        start, size = naming.functions(binary)["oak"]
        self.assertEqual(naming.functions(binary)["elm"].start, start)
        for kept in "oak", "elm":
            harness.run("strip", "--keep-section=.debug_*", "-K", kept, "-o", unit, binary)
            self.check_frames(naming.ask(unit, range(start, start + size), "-n",
                                         naming.INLINE | naming.LINES))

    def test_an_alias_is_no_twin(self):
        for flags in [], ["-fuse-ld=gold"]:
            harness.need("ld.gold")
            binary = harness.compile_program(harness.scratch() / "plain", "-O2", "-g", *flags,
                                             naming.PROGRAMS / "plain.c")
            self.assertEqual(naming.own_names(binary, [naming.functions(binary)["fetch"].start],
                                              "-n", naming.INLINE), ["fetch"])
