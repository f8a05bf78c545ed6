#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Writes jitfiles/: a perf map, a jitdump with one record of each kind, and one in ORC's order."""
import pathlib
import struct


def record(kind, time, body):
    return struct.pack("<IIQ", kind, 16 + len(body), time) + body


cie = bytes.fromhex("14000000 00000000 017a5200 01781001 1b0c0708 90010000")
eh_frame = cie + struct.pack("<IIiI", 16, 28, -48, 12) + bytes.fromhex("00440e20 00000000")
folder = pathlib.Path(__file__).with_name("jitfiles")
(folder / "map").write_text("1000 10 first\n0x1008 0x20 second one\n")
(folder / "dump").write_bytes(
    struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 7, 0, 0) +
    record(2, 1, struct.pack("<3Q2I", 0x1000, 1, 0x1000, 10, 0) + b"a.js\0") +
    record(4, 1, struct.pack("<3Q", len(eh_frame), 0, 0) + eh_frame) +
    record(0, 2 << 30, struct.pack("<5Q", 0, 0x1000, 0x1000, 12, 1) + b"first\0" + bytes(12)) +
    record(1, 3 << 30, struct.pack("<6Q", 0, 0x1004, 0x1000, 0x1004, 12, 1)))
header = b"\x01\x0c\xff\xff" + struct.pack("<Q", 0x1010)
(folder / "batch").write_bytes(
    struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 7, 0, 0) +
    record(4, 1, struct.pack("<3Q", len(header + eh_frame), len(header), 0) + header + eh_frame) +
    record(2, 1, struct.pack("<3Q2I", 0x1000, 1, 0x1040, 10, 0) + b"a.c\0") +
    record(0, 2, struct.pack("<5Q", 0, 0x1000, 0x1000, 12, 1) + b"first\0" + bytes(12)) +
    record(0, 2, struct.pack("<5Q", 0, 0x1020, 0x1020, 11, 2) + b"py::f\0" + bytes(11)))
