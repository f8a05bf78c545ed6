# SPDX-License-Identifier: MIT
"""Recordings by the real perf, and what perf itself reads from a recording."""
import functools
import re

import builder
import harness

HEAD = re.compile(r"\s*(.*?)\s+(-?\d+)/(-?\d+)\s+(\d+)\.(\d{9}):\s+(\d+)\s+(\S+):\s+"
                  r"([0-9a-f]+) \((.*)\)")


@functools.cache
def command():
    source = harness.SOURCE / "tests/input/workload.c"
    folder = harness.scratch()
    plugins = [harness.compile_program(folder / name, "-O1", "-shared", "-fPIC", "-DPLUGIN",
                                       "-Wl,--build-id", source) for name in ("a.so", "b.so")]
    return [harness.compile_program(folder / "workload", "-O1", "-pthread", "-Wl,--build-id",
                                    source, "-ldl"), *plugins]


@functools.cache
def record(*flags, piped=False, **options):
    path = builder.new_path()
    if not piped:
        return harness.record(path, *command(), flags=("-N", *flags), **options)
    with path.open("wb") as output:
        harness.record("-", *command(), flags=flags, stdout=output, **options)
    return path


def script(path, *options):
    """Feeds pipe mode through a pipe, which some versions of perf need."""
    harness.need("perf")
    data = path.read_bytes() if path.is_file() else b""
    piped = data[8:16] == (16).to_bytes(8, "little")
    done = harness.run("perf", "script", "-f", "--ns", "-i", "-" if piped else path, *options,
                       input=data if piped else b"", text=False)
    return done.stdout.decode(errors="replace")


def heads(path):
    """(time, pid, tid, comm, event, period, ip, module) for each sample, by perf."""
    lines = script(path, "-G", "-F", "comm,pid,tid,time,period,event,ip,dso").splitlines()
    return [(int(seconds + nanoseconds), int(pid), int(tid), comm, event, int(period), int(ip, 16),
             module) for comm, pid, tid, seconds, nanoseconds, period, event, ip, module
            in (HEAD.fullmatch(line).groups() for line in lines)]


def chains(path):
    """For each sample, by perf: (symbol, module) for each frame."""
    text = script(path, "--no-inline", "--max-stack", "2000", "-F", "tid,ip,sym,dso")
    return [re.findall(r"^\s+[0-9a-f]+ (.*) \((.*)\)$", block, re.M)
            for block in text.split("\n\n") if block.strip()]
