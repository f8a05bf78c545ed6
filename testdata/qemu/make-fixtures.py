#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Remake fixtures.tar.xz: programs/bare.c in each build of builds.FIXTURES, with a recording of
every instruction and its true chains. It needs the cross compilers, clang, lld and qemu-user."""
from __future__ import annotations

import pathlib
import subprocess
import tarfile
import tempfile

import builds


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o644
    return member


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, \
            tarfile.open(builds.HERE / "fixtures.tar.xz", "w:xz") as archive:
        folder = pathlib.Path(scratch).resolve()
        for name, build in builds.FIXTURES.items():
            subprocess.run(build.compile_command(folder / name), check=True, cwd=builds.HERE)
            # The path of the program lies on the stack, so keep it short and always the same.
            subprocess.run(build.step_command(pathlib.Path(name), "--stepper", "stepper.so",
                                              "--sysroot", str(folder), "--visits", "2",
                                              "--interrupt", "30"), check=True, cwd=folder)
            for suffix in "", ".none.data", ".truth":
                archive.add(folder / (name + suffix), name + suffix, filter=anonymous)


if __name__ == "__main__":
    main()
