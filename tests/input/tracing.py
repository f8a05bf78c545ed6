# SPDX-License-Identifier: MIT
"""Builds tracing data and samples of tracepoints."""
import builder as b

ID = 300
COMMON = [("unsigned short common_type", 0, 2, 0), ("int common_pid", 4, 4, 1)]
FIELDS = [("char comm[8]", 8, 8, 0), ("int delta", 16, 4, 1), ("__data_loc char[] path", 20, 4, 0),
          ("const char * why", 24, 8, 0), ("u16 ports[2]", 32, 4, 0), ("u32 state", 36, 4, 0)]
WHY = 0xffffffff81000010


def format_file(printed, fields=FIELDS, number=ID):
    def lines(rows):
        return "".join("\tfield:%s;\toffset:%d;\tsize:%d;\tsigned:%d;\n" % row for row in rows)
    return (f"name: probe\nID: {number}\nformat:\n{lines(COMMON)}\n{lines(fields)}\n"
            f"print fmt: {printed}\n").encode("latin-1")


def tracing_data(rec, *formats):
    strings = b'0x%x : "timeout"\n' % WHY
    return b"".join([
        b"\x17\x08Dtracing0.6\0", rec.pack("BBI", rec.order == ">", 8, 4096),
        b"header_page\0", rec.words(0), b"header_event\0", rec.words(0), rec.pack("II", 0, 1),
        b"test\0", rec.pack("I", len(formats)), *(rec.words(len(text)) + text for text in formats),
        rec.pack("II", 0, len(strings)), strings, rec.words(0)])


def raw(rec, number=ID, delta=-5, location=6 << 16 | 40, state=6):
    return rec.pack("HHi8siIQHHI12s", number, 0, 1, b"make", delta, location, WHY, 80, 443, state,
                    b"/tmp/")


def recording(count=1, **options):
    return b.Recording(*(b.Event(b.PLAIN | b.ID | b.RAW, [n + 1], kind=2, config=ID + n,
                                 name="test:probe") for n in range(count)), **options)
