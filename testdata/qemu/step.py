#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Step an ARM, AArch64 or RISC-V program under qemu-user.

Writes PREFIX.none.data and PREFIX.truth."""
from __future__ import annotations

import argparse
import os
import pathlib
import subprocess
import sys
import tempfile

HERE = pathlib.Path(__file__).resolve().parent
SHARED = [HERE.parent / "stepper" / f"{name}.c"
          for name in ("buildid", "perfwriter", "truthfile", "util")]
UNSUPPORTED = 77
LOG_NAME = "/dev/null/steps"
# Where qemu is told to put a 32-bit guest. A 64-bit one stays at its own addresses.
BASE_32 = 1 << 40
ARCH_BY_ELF_MACHINE = {40: "arm", 183: "aarch64", 243: "riscv64"}


def build_stepper(library: pathlib.Path) -> None:
    """Without the user's flags: a sanitizer's runtime cannot be loaded into qemu."""
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-D_GNU_SOURCE",
                    f"-I{HERE.parents[1]}", "-o", str(library),
                    *map(str, [*sorted((HERE / "stepper").glob("*.c")), *SHARED]),
                    "-lelf", "-ldw", "-ldl"], check=True)


def tracing_qemu(arch: str, vg: int = 8) -> list[str]:
    """The start of a command that logs the registers before each instruction."""
    qemu = f"qemu-{arch}"
    usage = subprocess.run([qemu, "-h"], capture_output=True, text=True, check=False).stdout
    # The architected algorithm for signing pointers is slow to emulate.
    cpu = f"max,pauth-impdef=on,sve-default-vector-length={8 * vg}"
    target = {"aarch64": ["-cpu", cpu, "-L", "/usr/aarch64-linux-gnu"],
              "arm": ["-B", hex(BASE_32), "-L", "/usr/arm-linux-gnueabihf"],
              "riscv64": ["-cpu", f"rv64,v=true,vext_spec=v1.0,vlen={64 * vg}",
                          "-L", "/usr/riscv64-linux-gnu"]}[arch]
    return [qemu, *target, "-one-insn-per-tb" if "-one-insn-per-tb" in usage else "-singlestep",
            "-seed", "1", "-d", "cpu,nochain"]


def step(options: argparse.Namespace) -> int:
    program = pathlib.Path(options.command[0])
    head = program.read_bytes()[:4096]
    arch = ARCH_BY_ELF_MACHINE[head[18]]
    settings = {"PREFIX": options.output, "SYSROOT": options.sysroot, "PROGRAM": program,
                "BASE": BASE_32 if arch == "arm" else 0, "COMPAT": int(options.compat),
                "SKIP_LOADER": int(b"/ld-" in head and not options.loader),
                "STEPS": options.steps, "PERIOD": options.period, "VISITS": options.visits,
                "INTERRUPT": options.interrupt, "DUMP_SIZE": options.dump_size,
                "VG": options.vg if options.sample_vg else 0}
    if not options.stepper.exists():
        build_stepper(options.stepper)
    ours = {"LD_PRELOAD": str(options.stepper.resolve()), "PATH": os.environ["PATH"],
            **{f"STEP_{name}": str(value) for name, value in settings.items()}}
    done = subprocess.run([*tracing_qemu(arch, options.vg), "-D", LOG_NAME, *options.command],
                          check=False,
                          env={**ours, "QEMU_UNSET_ENV": ",".join([*ours, "QEMU_UNSET_ENV"])})
    if not os.path.exists(f"{options.output}.truth"):
        print("step.py: this qemu cannot be stepped; is it linked statically?", file=sys.stderr)
        return UNSUPPORTED
    return done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="PREFIX")
    add("--sysroot", default="", help="cut this from the start of recorded paths")
    add("--loader", action="store_true", help="sample the start of the dynamic loader too")
    add("--compat", action="store_true", help="record a 32-bit task as a 64-bit kernel does")
    add("--vg", type=int, default=8, help="the length of a vector, in units of 8 bytes")
    add("--sample-vg", action="store_true", help="record that length with the registers")
    add("--steps", type=int, default=10**9, help="stop after so many instructions")
    add("--period", type=int, default=1, help="sample one instruction in so many, at random")
    add("--visits", type=int, default=0, help="sample no address more often than this")
    add("--interrupt", type=int, default=0,
        help="send SIGALRM at one instruction in so many, once it has a handler")
    add("--dump-size", type=int, default=32768, help="bytes of stack")
    add("--stepper", type=pathlib.Path, help="keep the compiled stepper in this file")
    add("command", nargs="+")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.stepper = options.stepper or pathlib.Path(folder, "stepper.so")
        return step(options)


if __name__ == "__main__":
    sys.exit(main())
