# SPDX-License-Identifier: MIT
"""Writes the seeds in dwarf/: small libraries that also hold the sections of their split DWARF."""
import pathlib
import re
import shutil
import subprocess
import tempfile

SEEDS = pathlib.Path(__file__).resolve().parent / "dwarf"
SOURCE = """
static volatile int sink;
namespace wood {
static inline __attribute__((always_inline)) void leaf(int n) { if (n & sink) sink = n * 7; }
static inline __attribute__((always_inline)) void twig(int n) { while (n--) leaf(n); }
}
void oak(int n) { wood::twig(n + sink); }
void elm(int n) { wood::twig(n + sink); }
"""
# The compiler, the version of DWARF, and the file whose sections are added.
KINDS = {"whole4": ("clang", 4, None), "whole5": ("gcc", 5, None),
         "dwo4": ("gcc", 4, "seed.dwo"), "dwo5": ("gcc", 5, "seed.dwo"),
         "dwp4": ("clang", 4, "seed.dwp"), "dwp5": ("clang", 5, "seed.dwp")}


def make(folder, compiler, version, split):
    def run(*command):
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE,
                              text=True).stdout

    (folder / "seed.cpp").write_text(SOURCE)
    run(compiler, "-c", "-O2", "-g", f"-gdwarf-{version}", f"-fdebug-prefix-map={folder}=/",
        "-fPIC", "-ffunction-sections", "-fno-asynchronous-unwind-tables", "-fno-exceptions",
        *["-gsplit-dwarf"] * bool(split), "seed.cpp")
    run("ld.lld", "-shared", "-Bsymbolic", "--nmagic", "--icf=all", "-o", "seed", "seed.o")
    if split == "seed.dwp":
        run("llvm-dwp", "-o", split, "seed.dwo")
    for name in re.findall(r"\.debug_\S+", run("readelf", "-SW", split)) if split else []:
        run("llvm-objcopy", f"--dump-section={name}=section", split, "unused")
        run("llvm-objcopy", f"--add-section={name}=section", "seed")
    return folder / "seed"


SEEDS.mkdir(exist_ok=True)
for kind, recipe in KINDS.items():
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(make(pathlib.Path(scratch), *recipe), SEEDS / kind)
