# SPDX-License-Identifier: MIT
"""Building and stepping the programs of testdata/qemu, for tests."""
import functools
import sys

import harness
import reuse
import truth

sys.path.insert(0, str(harness.SOURCE / "testdata" / "qemu"))
import builds  # noqa: E402
import step  # noqa: E402

FOLDER = harness.scratch()
BUILDS = builds.HOSTED | builds.ENDLESS | builds.MILLICODE | builds.VECTORS


@functools.cache
def compiled(name):
    build = BUILDS[name]
    harness.need(*build.tools)
    return reuse.folder([name],
                        lambda folder: harness.run(*build.compile_command(folder / name))) / name


def stepped(name, *options):
    program = compiled(name)

    def fill(folder):
        truth.run_stepper(*BUILDS[name].step_command(program, "--stepper", FOLDER / "stepper.so",
                                                     *options, "-o", str(folder / name)))

    return truth.Run(reuse.folder([program, *options], fill) / name)


tracing_qemu = step.tracing_qemu
