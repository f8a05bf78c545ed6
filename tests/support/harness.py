# SPDX-License-Identifier: MIT
"""What the Python tests share: paths, skips, and running unwcore, compilers and perf."""
import functools
import json
import os
import pathlib
import platform
import re
import shutil
import subprocess
import time
import unittest

import reuse
from scratch import PREFIX, scratch

SOURCE = pathlib.Path(os.environ.get("TOP_SRCDIR", pathlib.Path(__file__).parents[2])).resolve()
BUILD = pathlib.Path(os.environ.get("TOP_BUILDDIR", SOURCE / "build"))
UNWCORE = BUILD / "unwcore"
# How long to wait for what should take a moment, since the machine may be very busy.
WAIT_SECONDS = 120
# What perf says when the kernel denies an event or its buffer, or has no perf_event_open at all.
PERF_DENIAL = re.compile(r"Access to performance monitoring|No permission to enable"
                         r"|Permission error mapping pages"
                         r"|perf_event_open.*(Function not implemented|Operation not permitted"
                         r"|Permission denied)")
HOME = scratch()


def run(*command, status=0, env=None, text=True, timeout=300, **options):
    """Run a command with a private home. Fail unless it exits with `status` (None: any)."""
    if text:
        options.setdefault("errors", "surrogateescape")
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    done = subprocess.run([os.fspath(word) if isinstance(word, os.PathLike) else str(word)
                           for word in command],
                          env={**os.environ, "HOME": str(HOME), **(env or {})},
                          text=text, timeout=timeout, **options)
    if status is not None and done.returncode != status:
        raise AssertionError(f"{done.args} exited with {done.returncode}:\n{done.stderr}")
    return done


def unwcore(*arguments, **options):
    return run(UNWCORE, *arguments, **options)


def replay(recording, *arguments, **options):
    """The samples of a recording, as jsonl objects."""
    done = unwcore("replay", "--format", "jsonl", *arguments, recording, **options)
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def stats(*arguments):
    return json.loads(unwcore("stats", "--json", *arguments).stdout)


def symbols(sample):
    """The names of a sample's user frames, leaf first, without inlined ones."""
    return [frame.get("symbol") for frame in sample["frames"]
            if frame["method"] != "kernel" and not frame.get("inlined")]


@functools.cache
def is_built_with(part):
    return f"+{part}" in unwcore("--version").stdout.split()


def need_build_with(part):
    """Skip the test unless this optional part, such as "lzma", is in the build."""
    if not is_built_with(part):
        raise unittest.SkipTest(f"built without {part}")


def only_with(part):
    """The same as a decorator, for a test or a class."""
    return unittest.skipUnless(is_built_with(part), f"built without {part}")


def need(*programs):
    """Skip the test unless every program is installed."""
    for program in programs:
        if not shutil.which(program):
            raise unittest.SkipTest(f"{program} is not installed")


def need_x86_64():
    if platform.machine() != "x86_64":
        raise unittest.SkipTest("the host is not x86_64")


only_on_x86_64 = unittest.skipUnless(platform.machine() == "x86_64", "the host is not x86_64")


def wait_for(condition):
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"it did not happen in {WAIT_SECONDS} seconds")
        time.sleep(0.01)


def build_id(path):
    need("readelf")
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def is_repeatable(arguments):
    """Whether a compiler given these reads only the source tree, and always writes one file."""
    return not any(word in str(argument) for argument in arguments
                   for word in (PREFIX, str(BUILD), "split-dwarf", "--build-id=uuid"))


def compile_program(output, *arguments, compiler="gcc"):
    need(compiler)
    if not is_repeatable(arguments):
        run(compiler, "-o", output, *arguments)
        return output
    made = reuse.folder([compiler, "-o", *arguments],
                        lambda folder: run(compiler, "-o", folder / "output", *arguments))
    # Like a linker, this gives the output a new inode.
    pathlib.Path(output).unlink(missing_ok=True)
    shutil.copy(made / "output", output)
    return output


def compile_java(source):
    """A new folder with the classes of this text, whose public class is Work."""
    def fill(folder):
        (folder / "Work.java").write_text(source)
        run("javac", "-J-XX:-UsePerfData", "-J-XX:TieredStopAtLevel=1", "Work.java", cwd=folder)

    need("java", "javac")
    return reuse.copy(["javac", source], fill)


def perf_failed(messages):
    """Skip the test if perf failed because the machine denies it. Any other cause is a failure."""
    if PERF_DENIAL.search(messages):
        raise unittest.SkipTest("this machine does not permit perf to record that")
    raise AssertionError(f"perf failed:\n{messages}")


@functools.cache
def without_kernel_symbols():
    """A prefix that keeps root's perf from reading /proc/kallsyms, which is half of a short run."""
    prefix = ["setpriv", "--bounding-set=-syslog"]
    works = shutil.which(prefix[0]) and not run(*prefix, "true", status=None).returncode
    return prefix if works else []


def record(output, *command, flags=(), call_graph="dwarf", event="cpu-clock:u", **options):
    """Record a command with the real perf. Skips only if perf is missing or not permitted.

    An event of user mode asks for no kernel frames, which an ordinary user may not have. With a
    `call_graph` of None there are no chains.
    """
    need("perf")
    chains = ["--call-graph", call_graph] if call_graph else []
    prefix = []
    if chains and re.search(r"[:/][A-Za-z]?u$", event):
        chains.append("--user-callchains")
        prefix = [] if "-e" in flags else without_kernel_symbols()
    done = run(*prefix, "perf", "record", "--no-bpf-event", "-e", event, "-F", "2000", *chains,
               *flags, "-o", output, "--", *command, status=None, **options)
    if done.returncode:
        perf_failed(done.stderr)
    return output


def shared(*parts):
    """A path among other people's test files, which lie beside the checkout if anywhere."""
    path = SOURCE.parent.joinpath("shared", *parts)
    if not path.exists():
        raise unittest.SkipTest(f"../shared/{'/'.join(parts)} is not available")
    return path
