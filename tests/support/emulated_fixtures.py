# SPDX-License-Identifier: MIT
"""The recordings of testdata/qemu, and variants of them as other kernels and options would give."""
import functools
import struct
import tarfile

import harness
import truth

SAMPLE = 9
CONTEXT_USER = 2**64 - 512
# Offsets in the file header, in its one attribute, and in a sample of the stepper.
DATA, FEATURES = 40, 72
SAMPLE_TYPE, FLAGS, REGS_MASK, DUMP_SIZE = (104 + offset for offset in (24, 40, 80, 88))
CHAIN = 48
REGS_USER, STACK_USER, DATA_SRC = 1 << 12, 1 << 13, 1 << 15
EXCLUDE_CALLCHAIN_USER = 1 << 22


@functools.cache
def folder():
    path = harness.scratch()
    with tarfile.open(harness.SOURCE / "testdata/qemu/fixtures.tar.xz") as archive:
        for member in archive:
            (path / member.name).write_bytes(archive.extractfile(member).read())
    return path


def run(name):
    return truth.Run(folder() / name, folder())


def score(name, case="none", *arguments):
    return run(name).score(case, "--sysroot", folder(), *arguments)


def field(data, offset):
    return struct.unpack_from("<Q", data, offset)[0]


def rewrite(name, case, change_sample, change_header=lambda header: None):
    """Make another case of a fixture. `change_sample` gets the registers and the dump, and gives
    the sample's fields from the callchain on."""
    data = run(name).recording().read_bytes()
    start, size = struct.unpack_from("<QQ", data, DATA)
    count = bin(field(data, REGS_MASK)).count("1")
    out, at = bytearray(data[:start]), start
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        record = bytearray(data[at:at + length])
        if kind == SAMPLE:
            regs = list(struct.unpack_from(f"<{count}Q", record, CHAIN + 16))
            record[CHAIN:] = change_sample(regs, record[CHAIN + 24 + 8 * count:-16])
            struct.pack_into("<H", record, 6, len(record))
        out += record
        at += length
    growth = len(out) - at
    struct.pack_into("<Q", out, DATA + 8, size + growth)
    out += data[at:]
    for feature in range(bin(field(data, FEATURES)).count("1")):
        entry = at + growth + 16 * feature
        struct.pack_into("<Q", out, entry, field(out, entry) + growth)
    change_header(out)
    run(name).recording(case).write_bytes(out)


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def walk_records(regs, dump):
    """The chain that the kernel makes: by APCS frames for ARM, by frame records for AArch64."""
    wide = len(regs) > 16
    fp, sp, pc = (regs[29], regs[31], regs[32]) if wide else (regs[11], regs[13], regs[15])
    layout, below = ("<QQ", 0) if wide else ("<I4xI", 12)
    chain = [pc]
    while 0 <= fp - below - sp <= len(dump) - struct.calcsize(layout):
        above, address = struct.unpack_from(layout, dump, fp - below - sp)
        chain.append(address % 2**48)
        fp = above if above > fp else 0
    return chain


def with_frame_pointers(name, link=False, walk=walk_records):
    """Make the case "fp", as by `perf record -g`. With `link`, AArch64's lr is sampled too."""
    def sample(regs, dump):
        chain = [CONTEXT_USER, *walk(regs, dump)]
        return words(len(chain), *chain, *([2, regs[30]] if link else []))

    def header(out):
        dropped = STACK_USER | DATA_SRC | (0 if link else REGS_USER)
        struct.pack_into("<Q", out, SAMPLE_TYPE, field(out, SAMPLE_TYPE) & ~dropped)
        struct.pack_into("<Q", out, FLAGS, field(out, FLAGS) & ~EXCLUDE_CALLCHAIN_USER)
        struct.pack_into("<QI", out, REGS_MASK, link << 30, 0)

    rewrite(name, "fp", sample, header)
    return score(name, "fp")
