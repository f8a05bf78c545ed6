# SPDX-License-Identifier: MIT
"""The ways in which the programs here are compiled, and the commands that build and step them."""
from __future__ import annotations

import pathlib
import sys
from typing import NamedTuple

HERE = pathlib.Path(__file__).resolve().parent
ARM = "arm-linux-gnueabihf-gcc"
ARM_CXX = "arm-linux-gnueabihf-g++"
ARM_CLANG = "clang --target=arm-linux-gnueabihf -fuse-ld=lld"
A64 = "aarch64-linux-gnu-gcc"
A64_CXX = "aarch64-linux-gnu-g++"
A64_CLANG = "clang --target=aarch64-linux-gnu -fuse-ld=lld"
RV = "riscv64-linux-gnu-gcc"
RV_CXX = "riscv64-linux-gnu-g++"
# lld relaxes RISC-V's calls only from release 15 on.
RV_CLANG = "clang --target=riscv64-linux-gnu"
RV_CLANG_CXX = "clang++ -std=c++17 --target=riscv64-linux-gnu"
TABLES = "-fasynchronous-unwind-tables"
FP = "-fno-omit-frame-pointer"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
NO_CXX_TABLES = f"{NO_TABLES} -fno-exceptions -s"
PAC = "-mbranch-protection=standard"
OUTLINE = "-mllvm -enable-machine-outliner"
BITMANIP = "-march=rv64gc_zba_zbb_zbs"
FAR = "-no-pie -Wl,--section-start=far=0x10000000"
BARE = ("-ffreestanding -nostdlib -static -fno-pie -fno-stack-protector -Wl,--build-id "
        "-Wl,-z,max-page-size=4096")


class Build(NamedTuple):
    source: str
    compiler: str  # with its flags
    stepping: str = ""  # options of step.py

    @property
    def tools(self) -> list[str]:
        arch = next(name for name in ("aarch64", "riscv64", "arm") if name in self.compiler)
        return [self.compiler.split()[0], f"qemu-{arch}", "cc"]

    def compile_command(self, program: pathlib.Path) -> list[str]:
        libraries = f"{BARE} -lgcc" if self.source == "bare.c" else "-lm -pthread"
        return [*self.compiler.split(), f"-ffile-prefix-map={HERE}=.", "-o", str(program),
                str(HERE / "programs" / self.source), *libraries.split()]

    def step_command(self, program: pathlib.Path, *options: str) -> list[str]:
        """Writes PROGRAM.none.data and PROGRAM.truth."""
        return [sys.executable, "-B", str(HERE / "step.py"), "-o", str(program),
                *options, *self.stepping.split(), "--", str(program)]


# One for each kind of frame and of table. Their recordings are kept in fixtures.tar.xz.
FIXTURES = {
    "thumb": Build("bare.c", f"{ARM} -O2 -s"),
    "thumb-fp": Build("bare.c", f"{ARM} -O0 -s"),
    "thumb-debug-frame": Build("bare.c", f"{ARM} -O2 -g1"),
    "thumb-exidx": Build("bare.c", f"{ARM} -O2 -funwind-tables -s"),
    "thumb1": Build("bare.c", f"{ARM} -O2 -mthumb -march=armv5t -mfloat-abi=soft -s"),
    "armv4t": Build("bare.c", f"{ARM} -O2 -marm -march=armv4t -mfloat-abi=soft -s"),
    "arm-fp": Build("bare.c", f"{ARM} -O2 -marm {FP} -s"),
    "arm-apcs": Build("bare.c", f"{ARM} -O2 -marm -mapcs-frame {FP} -s"),
    "clang-arm": Build("bare.c", f"{ARM_CLANG} -O2 -marm {FP} -g1"),
    "clang-thumb": Build("bare.c", f"{ARM_CLANG} -O2 -mthumb {FP} -funwind-tables -s"),
    "compat": Build("bare.c", f"{ARM} -Os", "--compat"),
    "a64": Build("bare.c", f"{A64} -O2"),
    "a64-pac": Build("bare.c", f"{A64} -O2 {PAC} -s"),
    "a64-no-cfi": Build("bare.c", f"{A64} -O2 -march=armv8.3-a {PAC} {NO_TABLES} -s"),
    "a64-clang": Build("bare.c", f"{A64_CLANG} -O2 -fomit-frame-pointer -funwind-tables"),
    "rv": Build("bare.c", f"{RV} -O2 {TABLES} -s"),
    "rv-gcc-fp": Build("bare.c", f"{RV} -O2 {FP} -mno-relax {NO_TABLES} -s"),
    "rv-clang-fp": Build("bare.c", f"{RV_CLANG} -O2 {FP} {TABLES} -mno-relax -s"),
    "rv-outlined": Build("bare.c", f"{RV_CLANG} -Oz {OUTLINE} {NO_TABLES} -mno-relax -s"),
}

# No fixture, since it holds code of libgcc.
MILLICODE = {"rv-millicode": Build("bare.c", f"{RV} -Os -msave-restore {NO_TABLES}")}

# A main() that never returns, so that only its start can describe its frame.
ENDLESS = {
    "a64-endless": Build("endless.c", f"{A64} -O2 -fomit-frame-pointer {NO_TABLES} -s"),
    "clang-endless": Build("endless.c", f"{ARM_CLANG} -mthumb -Oz -g"),
}

# Frames whose size depends on the length of vectors.
SVE = "-O2 -march=armv8.5-a+sve"
VECTORS = {
    "a64-sve": Build("vectors.c", f"{A64} {SVE} {PAC} -fstack-protector-strong"),
    "a64-sve-no-fp": Build("vectors.c", f"{A64} {SVE} -fomit-frame-pointer"),
    "a64-sve-no-cfi": Build("vectors.c", f"{A64} {SVE} {FP} {NO_TABLES} -s"),
    "a64-clang-sve": Build("vectors.c", f"{A64_CLANG} {SVE} -fomit-frame-pointer"),
    "rv-clang-v": Build("riscv_vectors.c", f"{RV_CLANG} -O2 -march=rv64gcv {TABLES}"),
    "rv-clang-v-no-cfi": Build("riscv_vectors.c", f"{RV_CLANG} -O2 -march=rv64gcv {NO_TABLES} -s"),
}

# Programs on Debian's libraries.
HOSTED = {
    "thumb-O0": Build("library.c", f"{ARM} -O0 -s"),
    "thumb-O1-g": Build("library.c", f"{ARM} -O1 -g"),
    "thumb-O2-loader": Build("library.c", f"{ARM} -O2", "--loader"),
    "thumb-O3-exidx": Build("library.c", f"{ARM} -O3 -funwind-tables -s"),
    "thumb-Os-static": Build("library.c", f"{ARM} -Os -static -s"),
    "thumb-O2-veneers": Build("library.c", f"{ARM} -O2 {FAR} -s", "--compat"),
    "arm-O0": Build("library.c", f"{ARM} -marm -O0 -funwind-tables"),
    "arm-O2-static": Build("library.c", f"{ARM} -marm -O2 -static"),
    "arm-O3-fp": Build("library.c", f"{ARM} -marm -O3 {FP} -s"),
    "arm-Os-apcs": Build("library.c", f"{ARM} -marm -Os -mapcs-frame {FP} -s"),
    "clang-arm-O0": Build("library.c", f"{ARM_CLANG} -marm -O0 -s"),
    "clang-arm-O2-g": Build("library.c", f"{ARM_CLANG} -marm -O2 -g"),
    "clang-thumb-O2-veneers": Build("library.c", f"{ARM_CLANG} -mthumb -O2 {FP} {FAR} -s"),
    "clang-thumb-Oz-exidx": Build("library.c", f"{ARM_CLANG} -mthumb -Oz -funwind-tables -s"),
    "thumb-c++-O2": Build("objects.cpp", f"{ARM_CXX} -O2 -s"),
    "arm-c++-O0-static": Build("objects.cpp", f"{ARM_CXX} -marm -O0 -static -s"),
    "a64-O0": Build("library.c", f"{A64} -O0", "--loader"),
    "a64-O2-pac": Build("library.c", f"{A64} -O2 {PAC} -s"),
    "a64-O3-no-cfi": Build("library.c", f"{A64} -O3 -fomit-frame-pointer {NO_TABLES} -s"),
    "a64-Os-static": Build("library.c", f"{A64} -Os -static"),
    "a64-clang-O2-veneers": Build("library.c", f"{A64_CLANG} -O2 {PAC} {FAR}"),
    "a64-clang-Oz-no-cfi": Build("library.c", f"{A64_CLANG} -Oz {NO_TABLES} -s"),
    "a64-c++-O2-static": Build("objects.cpp", f"{A64_CXX} -O2 -static"),
    "rv-O0": Build("library.c", f"{RV} -O0 {TABLES}", "--loader"),
    "rv-O2": Build("library.c", f"{RV} -O2 {TABLES} -s"),
    "rv-O3-far-calls": Build("library.c", f"{RV} -O3 -mno-relax {FP} -g"),
    "rv-Os-millicode": Build("library.c", f"{RV} -Os -msave-restore {TABLES} -static"),
    "rv-clang-O0": Build("library.c", f"{RV_CLANG} -O0 {TABLES}"),
    "rv-clang-O2": Build("library.c", f"{RV_CLANG} -O2 {FP} {TABLES} -s"),
    "rv-clang-Oz-outlined": Build("library.c", f"{RV_CLANG} -Oz {OUTLINE} {TABLES}"),
    "rv-c++-O2": Build("objects.cpp", f"{RV_CXX} -O2 {TABLES} -s"),
    "rv-O0-no-cfi": Build("library.c", f"{RV} -O0 {NO_TABLES} -s"),
    "rv-O1-static-no-cfi": Build("library.c", f"{RV} -O1 {NO_TABLES} -static -s"),
    "rv-O2-far-calls-no-cfi": Build("library.c", f"{RV} -O2 -mno-relax {NO_TABLES} -s"),
    "rv-O3-zba-no-cfi": Build("library.c", f"{RV} -O3 {BITMANIP} {FP} {NO_TABLES} -s"),
    "rv-Os-millicode-no-cfi": Build("library.c", f"{RV} -Os -msave-restore {NO_TABLES} -s"),
    "rv-clang-O2-no-cfi": Build("library.c", f"{RV_CLANG} -O2 {BITMANIP} {NO_TABLES} -s"),
    "rv-clang-Oz-no-cfi": Build("library.c",
                                f"{RV_CLANG} -Oz -msave-restore {OUTLINE} {NO_TABLES} -s"),
    "rv-services": Build("services.c", f"{RV} -O2", "--dump-size 60000"),
    "rv-templates-O2": Build("templates.cpp", f"{RV_CXX} -O2 {TABLES} -s"),
    "rv-templates-Os-no-cfi": Build("templates.cpp",
                                    f"{RV_CXX} -Os -msave-restore {NO_CXX_TABLES}"),
    "rv-templates-clang-O2": Build("templates.cpp", f"{RV_CLANG_CXX} -O2 {FP} {TABLES} -s"),
    "rv-templates-clang-Oz-no-cfi": Build("templates.cpp",
                                          f"{RV_CLANG_CXX} -Oz {OUTLINE} {NO_CXX_TABLES}"),
}
