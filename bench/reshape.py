# SPDX-License-Identifier: MIT
"""Copies a little-endian recording of one event with shorter dumps, or several times as long."""
from __future__ import annotations

import pathlib
import struct
from typing import BinaryIO, Iterator

HEADER = struct.Struct("<8sQQQQQQ16x32s")
HEADER_DATA_SIZE = 48
ATTR_SAMPLE_TYPE, ATTR_REGS_USER, ATTR_STACK_USER = 24, 80, 88
RECORD_SAMPLE, FIRST_RECORD_OF_PERF_ITSELF = 9, 64
IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << bit for bit in range(12))
IDENTIFIER = 1 << 16


def ones(bits: int) -> int:
    return bin(bits).count("1")


def word(data: bytes | bytearray, at: int) -> int:
    return int.from_bytes(data[at:at + 8], "little")


class Layout:
    """Where the fields that change lie in a record."""

    def __init__(self, attr: bytes | bytearray) -> None:
        fields = word(attr, ATTR_SAMPLE_TYPE)
        if fields & (READ | RAW | BRANCH_STACK | TIME | CALLCHAIN) != TIME | CALLCHAIN:
            raise OSError("not a plain `perf record --call-graph dwarf` recording")
        self.sample_time = 8 + 8 * ones(fields & (IDENTIFIER | IP | TID))
        self.trailer_time = 8 * ones(fields & (TIME | ID | STREAM_ID | CPU | IDENTIFIER))
        self.callchain = self.sample_time + 8 * ones(
            fields & (TIME | ADDR | ID | STREAM_ID | CPU | PERIOD))
        self.regs = ones(word(attr, ATTR_REGS_USER))

    def cut(self, sample: bytearray, dump_size: int) -> None:
        at = self.callchain + 8 + 8 * word(sample, self.callchain)
        at += 8 + (8 * self.regs if word(sample, at) else 0)
        size = word(sample, at)
        if size > dump_size:
            used = min(word(sample, at + 8 + size), dump_size)
            del sample[at + 8 + dump_size:at + 8 + size]
            struct.pack_into("<Q", sample, at, dump_size)
            struct.pack_into("<Q", sample, at + 8 + dump_size, used)
            struct.pack_into("<H", sample, 6, len(sample))


def records(source: BinaryIO, start: int, size: int) -> Iterator[tuple[int, bytearray]]:
    source.seek(start)
    while size > 0:
        head = source.read(8)
        kind, _, length = struct.unpack("<IHH", head)
        yield kind, bytearray(head + source.read(length - 8))
        size -= length


def write_tail(source: BinaryIO, out: BinaryIO) -> None:
    """Ends a copy whose records are written: adds the features, and corrects sizes and offsets."""
    source.seek(0)
    *_, start, size, features = HEADER.unpack(source.read(HEADER.size))
    new_size = out.tell() - start
    source.seek(start + size)
    for _ in range(sum(map(ones, features))):
        offset, length = struct.unpack("<QQ", source.read(16))
        out.write(struct.pack("<QQ", offset + new_size - size, length))
    out.write(source.read())
    out.seek(HEADER_DATA_SIZE)
    out.write(struct.pack("<Q", new_size))


def reshape(path: pathlib.Path, output: pathlib.Path, dump_size: int = 0, copies: int = 1,
            times: set[int] | None = None) -> None:
    """Each copy replays the whole run, starting when the previous one has ended.

    With `times`, only the samples that were taken at those are kept.
    """
    with open(path, "rb") as source, open(output, "wb") as out:
        _, _, _, attrs, _, start, size, _ = HEADER.unpack(source.read(HEADER.size))
        source.seek(0)
        head = bytearray(source.read(start))
        layout = Layout(head[attrs:])
        if dump_size:
            struct.pack_into("<I", head, attrs + ATTR_STACK_USER, dump_size)
        out.write(head)
        latest = 0
        for _ in range(copies):
            shift = latest
            for kind, record in records(source, start, size):
                if (kind == RECORD_SAMPLE and times is not None
                        and word(record, layout.sample_time) not in times):
                    continue
                if kind == RECORD_SAMPLE and dump_size:
                    layout.cut(record, dump_size)
                if kind < FIRST_RECORD_OF_PERF_ITSELF:
                    at = (layout.sample_time if kind == RECORD_SAMPLE
                          else len(record) - layout.trailer_time)
                    time = word(record, at) + shift
                    struct.pack_into("<Q", record, at, time)
                    latest = max(latest, time)
                out.write(record)
        write_tail(source, out)
