# SPDX-License-Identifier: MIT
"""The fields of tracepoints, from the kernel and from hostile tracing data."""
import random
import re
import unittest

import builder as b
import harness
import real
import tracing
from builder import column, read

HAS_LIBRARY = "+libtraceevent" in harness.unwcore("--version").stdout
PRINT = ('"comm=%s delta=%d path=%s why=%s port=%u state=%s", REC->comm, REC->delta, '
         '__get_str(path), REC->why, REC->ports[1], REC->state ? '
         '__print_flags(REC->state & (8 - 1), "|", { 1 << 1, "D" }, { 4, "T" }) : "R"')
PRINTED = "comm=make delta=-5 path=/tmp/ why=timeout port=443 state=D|T"
LISTED = "comm=make delta=-5 path=/tmp/ why=0xffffffff81000010 ports=5000bb01 state=6"
UNSIGNED, SIGNED, TEXT, BYTES = range(4)
needs_library = unittest.skipUnless(HAS_LIBRARY, "built without libtraceevent")


def build(formats, **raw):
    """A recording with an event and a sample for each format file."""
    rec = tracing.recording(len(formats))
    rec.features[b.TRACING_DATA] = tracing.tracing_data(rec, *formats)
    return rec.file(rec.sample(n + 1, event=n, raw=tracing.raw(rec, tracing.ID + n, **raw))
                    for n in range(len(formats)))


def texts(prints, **raw):
    samples, end = read(build([tracing.format_file(text, number=tracing.ID + n)
                               for n, text in enumerate(prints)], **raw), "-f")
    assert end["error"] == 0, end
    return column(samples, "field_text")


def script(data):
    return harness.unwcore("replay", "--format", "script", b.save(data))


class Fields(unittest.TestCase):
    def forms(self, order):
        """As perf has it in a file and in a pipe, and as each simpleperf has it."""
        rec = tracing.recording(order=order)
        data = tracing.tracing_data(rec, tracing.format_file(PRINT))
        sample, sized = rec.sample(1, raw=tracing.raw(rec)), rec.pack("I", len(data)) + data
        yield rec.pipe([rec.record(66, rec.pack("II", len(data), 0)) + data, sample])
        yield rec.file([rec.record(66, sized), sample])
        rec.features[b.SIMPLEPERF_INFO] = b""
        yield rec.file([rec.record(32777, sized), sample])
        whole = rec.pack("IHH", 32777, 1, 0) + sized.ljust(65528, b"\0")
        yield rec.file([whole, sample])
        yield rec.file([rec.record(32772, whole[:50]), rec.record(32772, whole[50:]),
                        rec.record(32773), sample])
        del rec.features[b.SIMPLEPERF_INFO]
        rec.features[b.TRACING_DATA] = data
        yield rec.file([sample])

    def test_every_form_in_both_byte_orders(self):
        for order, ports in ("<", "5000bb01"), (">", "005001bb"):
            for data in self.forms(order):
                (sample,), end = read(data, "-f", piped=True)
                self.assertEqual((end["error"], end["unknown_records"]), (0, 0))
                self.assertEqual([tuple(field.values()) for field in sample["fields"]], [
                    ("comm", 0, b"make".hex(), TEXT), ("delta", 2**64 - 5, "", SIGNED),
                    ("path", 0, b"/tmp/".hex(), TEXT), ("why", tracing.WHY, "", UNSIGNED),
                    ("ports", 0, ports, BYTES), ("state", 6, "", UNSIGNED)])
                self.assertEqual(sample["field_text"],
                                 PRINTED if HAS_LIBRARY else LISTED.replace("5000bb01", ports))
                self.assertNotIn("fields", read(data)[0][0])

    def test_relative_and_open_ended_fields(self):
        fields = [("__rel_loc char[] name", 20, 4, 0), ("char rest[]", 41, 0, 0)]
        (sample,), _ = read(build([tracing.format_file('"%s %s", __get_rel_str(name), REC->rest',
                                                       fields)], location=6 << 16 | 16), "-f")
        self.assertEqual(column(sample["fields"], "bytes"), [b"/tmp/".hex(), b"tmp/".hex()])

    def test_they_outlast_their_batches_in_a_replay(self):
        rec = tracing.recording()
        rec.features[b.TRACING_DATA] = tracing.tracing_data(rec, tracing.format_file(PRINT))
        done = script(rec.file(rec.sample(n + 1, raw=tracing.raw(rec, delta=n))
                               for n in range(3000)))
        self.assertEqual(re.findall(r"comm=make delta=(\d+)", done.stdout),
                         list(map(str, range(3000))))
        self.assertEqual("libtraceevent" in done.stderr, not HAS_LIBRARY)

    def test_what_is_left_out_is_said_once(self):
        for data, reason in [
                (build([tracing.format_file(PRINT)], location=6 << 16 | 50), "does not fit"),
                (build([tracing.format_file(PRINT, [("int far", 9999, 4, 0)])]), "does not fit"),
                (build([tracing.format_file(PRINT, [("int", 8, 4, 0)])]), "no intact format"),
                (build([tracing.format_file(PRINT, number=1)]), "no intact format")]:
            done = script(data)
            self.assertIn("test:probe", done.stdout)
            self.assertEqual(len(re.findall(f"test:probe: fields .*{reason}", done.stderr)), 1)

    @needs_library
    def test_the_kernel_s_are_printed_as_perf_prints_them(self):
        harness.need("perf")
        if harness.run("perf", "stat", "-e", "sched:sched_switch", "true", status=None).returncode:
            self.skipTest("this machine does not permit perf to record tracepoints")
        events = "sched:sched_process_*,sched:sched_switch,signal:*,raw_syscalls:*"
        # Only from a file does perf name the kernel's functions, which kmalloc's callers are.
        for piped, events in (True, events), (False, events + ",kmem:kmalloc"):
            path = b.new_path()
            done = harness.run("perf", "record", "-N", "--no-bpf-event", "-e", events, "-o",
                               "-" if piped else path, "sh", "-c", "sleep 0.01; true", text=False)
            if piped:
                path.write_bytes(done.stdout)
            theirs = real.script(path, "-G", "-F", "trace").splitlines()
            self.assertGreater(len(theirs), 20)
            self.assertEqual(sorted(column(read(path, "-f")[0], "field_text")), sorted(theirs))


def random_print(chance):
    def operand(depth):
        simple = ["0", "64", "NAME", '"s"', "' '", "REC->delta", "REC->comm", "REC->ports[1]",
                  "REC->path", "__get_str(path)", "__print_hex(REC->ports, REC->state)"]
        if depth == 0 or chance.random() < 0.5:
            return chance.choice(simple)
        return chance.choice(["- %s", "!%s", "(%s)", "(u8)%s", "(void *)(%s)",
                              '__print_symbolic(%s, { 1 << 2, "n" })']) % expression(depth - 1)

    def expression(depth):
        text = operand(depth)
        for _ in range(chance.randrange(3)):
            text += f" {chance.choice('| & << + - * * < == && / %'.split())} {operand(depth)}"
        if depth and chance.random() < 0.3:
            text += f" ? {expression(depth - 1)} : {expression(depth - 1)}"
        return text
    conversion = chance.choice(["%d", "%s", "%llx", "%pS", "%pI4", "%pISpc", "%c"])
    return f'"{conversion}", {expression(chance.randrange(3))}'


class Hostile(unittest.TestCase):
    def test_what_libtraceevent_cannot_survive_is_listed(self):
        prints = ['"%d", 1 / 0', '"%d", REC->delta % (REC->state - 6)', '"%d", REC->delta / 2 * 0',
                  '"%s", __print_flags(REC->absent, "|", { 1, "a" })', '"%ls", REC->comm',
                  '"%d", REC->state ? 1 : REC->ports[1]', '"%d", REC->ports[999999999]',
                  '"%s", __print_hex(REC->ports, REC->delta)', '"%s", __print_hex(1, 2)',
                  '"%*s", REC->delta, REC->comm', '"%999999999d", 1', '"%n", 1', '"%d %d", 1',
                  '"%d", ' + "(" * 30000 + "1" + ")" * 30000, '"%d", ' + "1 + " * 15000 + "1",
                  '"%p", __get_dynamic_array(path)', '"%s", 1 ? "\x83" : "b"', '"open', ""]
        self.assertEqual(texts(prints), [LISTED] * len(prints))

    def test_the_library_says_nothing(self):
        done = script(build([tracing.format_file('"%d", unknown(REC->delta)')]))
        self.assertIn(LISTED, done.stdout)
        self.assertNotIn("unknown(", done.stderr)
        self.assertNotIn("not defined", done.stderr)

    @needs_library
    def test_random_print_formats(self):
        chance = random.Random(5)
        found = texts([random_print(chance) for _ in range(3000)])
        self.assertEqual(len(found), 3000)
        self.assertLess(found.count(LISTED), 2000)

    def test_damaged_format_files(self):
        chance, formats = random.Random(6), []
        for n in range(1500):
            text = bytearray(tracing.format_file(PRINT, number=tracing.ID + n))
            for _ in range(chance.randrange(1, 4)):
                at = chance.randrange(len(text))
                text[at:at + chance.randrange(3)] = chance.choices(b'()[]{}",;:*%/\\09 \n\xff')
            formats.append(bytes(text))
        samples, end = read(build(formats), "-f")
        self.assertEqual((len(samples), end["error"]), (1500, 0))
