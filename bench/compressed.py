# SPDX-License-Identifier: MIT
"""Takes a little-endian `perf record -z` recording apart, to time the two halves of its replay."""
from __future__ import annotations

import ctypes
import pathlib
from typing import Iterable, Iterator

from reshape import HEADER, records, word, write_tail

RECORD_COMPRESSED, RECORD_COMPRESSED2 = 81, 83
# perf never ends its zstd frame. This empty block, marked as the last, does (RFC 8878, 3.1.1.2).
LAST_BLOCK = b"\x01\x00\x00"
# Small writes would leave small pages in the cache, which are slower to map than a recording's.
WRITE_BYTES = 16 << 20


class Buffer(ctypes.Structure):
    """Both ZSTD_inBuffer and ZSTD_outBuffer."""
    _fields_ = [("bytes", ctypes.c_char_p), ("size", ctypes.c_size_t), ("pos", ctypes.c_size_t)]


class Decompressor:
    """The zstd command cannot tell which of its output belongs between which two records."""

    def __init__(self) -> None:
        self.zstd = ctypes.CDLL("libzstd.so.1")
        self.zstd.ZSTD_createDStream.restype = ctypes.c_void_p
        self.stream = ctypes.c_void_p(self.zstd.ZSTD_createDStream())
        self.room = ctypes.create_string_buffer(1 << 20)

    def feed(self, payload: bytes) -> Iterator[bytes]:
        source = Buffer(payload, len(payload))
        while True:
            out = Buffer(ctypes.addressof(self.room), len(self.room))
            if self.zstd.ZSTD_decompressStream(self.stream, ctypes.byref(out),
                                               ctypes.byref(source)) < 0:
                raise OSError("the compressed recording is corrupt")
            yield ctypes.string_at(self.room, out.pos)
            if source.pos == source.size and out.pos < out.size:
                return


def whole_records(parts: Iterable[bytes], pending: bytearray) -> Iterator[bytearray]:
    """A record may go on in the next payload. Its start is left in `pending`."""
    for part in parts:
        pending += part
        while len(pending) >= 8 and len(pending) >= (size := word(pending, 0) >> 48):
            yield pending[:size]
            del pending[:size]


def split(path: pathlib.Path, payloads: pathlib.Path, plain: pathlib.Path) -> None:
    """Writes the compressed bytes as a zstd file, and the recording as it would be without -z."""
    decompressor = Decompressor()
    pending = bytearray()
    with open(path, "rb") as source, open(payloads, "wb", WRITE_BYTES) as frame, \
            open(plain, "wb", WRITE_BYTES) as out:
        *_, start, size, _ = HEADER.unpack(source.read(HEADER.size))
        source.seek(0)
        out.write(source.read(start))
        for kind, record in records(source, start, size):
            if kind in (RECORD_COMPRESSED, RECORD_COMPRESSED2):
                payload = bytes(record[8:] if kind == RECORD_COMPRESSED
                                else record[16:16 + word(record, 8)])
                frame.write(payload)
                out.writelines(whole_records(decompressor.feed(payload), pending))
            else:
                out.write(record)
        frame.write(LAST_BLOCK)
        write_tail(source, out)
