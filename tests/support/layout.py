# SPDX-License-Identifier: MIT
"""Takes little-endian recordings apart, without the reader that is being tested."""
import struct

import builder as b

MMAP, SAMPLE, MMAP2 = 1, 9, 10
BEFORE_READ = (b.IDENTIFIER | b.IP | b.TID | b.TIME | b.ADDR | b.ID | b.STREAM_ID | b.CPU
               | b.PERIOD)
X86_BP = 6


def word(data, at):
    return struct.unpack_from("<Q", data, at)[0]


def records(data):
    """The offset, type and bytes of each record of a file or a pipe."""
    at, size = (16, len(data) - 16) if word(data, 8) == 16 else struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        yield at, kind, data[at:at + length]
        at += length


def walk_frame_pointers(regs, dump):
    """The chain that an x86_64 kernel makes, as far as it stays within the dump."""
    chain, fp, sp = [regs[b.X86_IP]], regs[X86_BP], regs[b.X86_SP]
    while 0 <= fp - sp <= len(dump) - 16 and len(chain) < 127:
        fp, address = struct.unpack_from("<QQ", dump, fp - sp)
        chain.append(address)
    return chain


def with_frame_pointers(data):
    """A file of one event with dumps, as `perf record -g` would have made it. Padding takes the
    place of the registers and the dump, so that no offset changes."""
    out = bytearray(data)
    attr = word(data, 24)
    chain_at = 8 + 8 * bin(word(data, attr + 24) & BEFORE_READ).count("1")
    reg_count = bin(word(data, attr + 80)).count("1")
    for at, kind, record in records(data):
        if kind != SAMPLE:
            continue
        regs_at = chain_at + 16 + 8 * word(record, chain_at)
        dump_at = regs_at + 8 * reg_count + 8
        end = dump_at + word(record, dump_at - 8)
        chain = [b.IN_USER, *walk_frame_pointers(
            struct.unpack_from(f"<{reg_count}Q", record, regs_at),
            record[dump_at:dump_at + word(record, end)])][:(end - chain_at) // 8 - 4]
        padding = end - chain_at - 8 * (len(chain) + 3)
        struct.pack_into(f"<{len(chain) + 3}Q{padding + 8}x", out, at + chain_at, len(chain),
                         *chain, 0, padding)
    return bytes(out)
