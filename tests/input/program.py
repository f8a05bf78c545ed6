# SPDX-License-Identifier: MIT
"""A real program for built recordings to point into: main calls outer, middle and leaf in turn."""
import functools
import re

import builder
import harness

SOURCE = """
volatile int sink;
void leaf(void) { sink++; }
void middle(void) { leaf(); sink++; }
void outer(void) { middle(); sink++; }
int main(void) { outer(); return 0; }
"""
NAMES = ["leaf", "middle", "outer", "main"]
BASE = 0x400000


@functools.cache
def path():
    harness.need("objdump")
    folder = harness.scratch()
    (folder / "calls.c").write_text(SOURCE)
    return harness.compile_program(folder / "calls", "-O0", "-no-pie", "-fcf-protection=none",
                                   "-Wl,--build-id=none", folder / "calls.c")


@functools.cache
def listing():
    return harness.run("objdump", "-d", "--no-show-raw-insn", path()).stdout


def start(name):
    return int(re.search(rf"^(\w+) <{name}>:", listing(), re.M)[1], 16)


def calls():
    """The address of each call and of what follows it, from the innermost."""
    found = (re.search(rf"(\w+):\s+call\w* +\w+ <{name}>\n +(\w+):", listing())
             for name in NAMES[:-1])
    return [(int(call[1], 16), int(call[2], 16)) for call in found]


def inside_leaf():
    return start("leaf") + 4


def setup(rec, pid=1, name=None):
    return [rec.comm(0, "calls", pid=pid), rec.mmap(0, BASE, 0x2000, str(name or path()), pid=pid)]


def replay(data, *options):
    return harness.replay(builder.save(data), *options)
