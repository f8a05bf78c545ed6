# SPDX-License-Identifier: MIT
"""The example service from end to end, with a debuginfod that the test controls."""
import base64
import bz2
import collections
import concurrent.futures
import gzip
import http.client
import io
import itertools
import json
import os
import random
import struct
import subprocess
import sys
import tarfile
import threading
import unittest
import zipfile

import builder
import debuginfod_server
import harness
import scene

FRAMES = (harness.SOURCE / "tests/walk/frames.elf").read_bytes()
# leaf, called by saver, called by _start; see frames.S.
TEXT, VADDR, STACK_POINTER = 0x7f0000001000, 0x401000, 0x7ffe00000000
CHAIN = [TEXT + 0x100, TEXT + 0x240, TEXT + 0x40]
NAMES = ["leaf", "saver", "_start"]
FOLDED = b"app;_start;saver;leaf 250\n"
STACK = struct.pack("<3Q", CHAIN[1], 0, CHAIN[2])
NUMBERS = itertools.count(1)
WAIT_SECONDS = 120
Reply = collections.namedtuple("Reply", "status body report")


class Binary:
    """frames.elf with a build-id of its own."""

    def __init__(self):
        self.id = next(NUMBERS).to_bytes(20, "big")
        self.data = FRAMES.replace(bytes(range(1, 21)), self.id)
        self.url = f"/buildid/{self.id.hex()}/executable"
        self.may_arrive = threading.Event()

    def publish(self, service, stalls=False):
        def reply(handler):
            if stalls:
                self.may_arrive.wait()
            handler.reply(self.data)

        harness.need_build_with("libcurl")
        service.servers.replies[self.url] = reply
        return self

    def recording(self, path="/bin/app"):
        rec = builder.Recording(builder.Event(builder.DWARF))
        return rec.file([
            rec.comm(1, "app"), rec.mmap(2, TEXT, 0x1000, path, offset=0x1000, build_id=self.id),
            rec.sample(3, CHAIN[0], stack=STACK,
                       regs={builder.X86_IP: CHAIN[0], builder.X86_SP: STACK_POINTER})])

    def sample(self):
        return {"arch": "x86_64", "regs": {16: CHAIN[0], 7: STACK_POINTER},
                "stack": base64.b64encode(STACK).decode(),
                "mappings": [{"start": TEXT, "end": TEXT + 0x1000, "offset": 0x1000,
                              "build_id": self.id.hex()}]}


class Service:
    def __init__(self, add_cleanup, *options):
        harness.need("pkg-config")
        library = harness.BUILD / ".libs/libunwcore.so.0"
        if builder.SANITIZED:
            raise unittest.SkipTest("Python cannot load a sanitized library")
        if not library.exists():
            raise unittest.SkipTest("this build installs no libunwcore.so.0")
        folder, self.spool = harness.scratch(), harness.scratch()
        self.servers = debuginfod_server.Mock(add_cleanup)
        (folder / "libunwcore.pc").write_text(
            f"Name: libunwcore\nDescription: built\nVersion: 0\nLibs: -L{library.parent}\n")
        urls = ["--debuginfod-urls", self.servers.url] * harness.is_built_with("libcurl")
        self.process = subprocess.Popen(
            [sys.executable, "-B", harness.SOURCE / "examples/service.py", "--port", "0",
             "--spool-dir", self.spool, "--fetch-timeout-ms", "600000", *urls, *options],
            env={**os.environ, "PKG_CONFIG_PATH": str(folder), "no_proxy": "127.0.0.1",
                 "HOME": str(folder), "DEBUGINFOD_URLS": ""},
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        add_cleanup(self.process.communicate)
        add_cleanup(self.process.kill)
        self.address = self.process.stdout.readline().strip().removeprefix("http://")

    def ask(self, path, body=None, headers={}):
        connection = http.client.HTTPConnection(self.address, timeout=WAIT_SECONDS)
        connection.request("GET" if body is None else "POST", path,
                           json.dumps(body) if isinstance(body, dict) else body, headers)
        with connection.getresponse() as reply:
            is_json = reply.headers["Content-Type"] == "application/json"
            return Reply(reply.status, json.load(reply) if is_json else reply.read(),
                         json.loads(reply.headers.get("Unwcore-Report", "null")))

    def fold(self, upload):
        return self.ask("/profile?format=folded", upload)

    def await_counter(self, name, value):
        harness.wait_for(lambda: self.ask("/counters").body[name] == value)


def tar(files, links={}):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(entry)
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return output.getvalue()


def zipped(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return output.getvalue()


def files_of(made):
    return {"perf.data": made.path.read_bytes(),
            **{path.name: path.read_bytes() for path in made.root.glob("tmp/*")}}


def symbols(answer):
    return [frame["symbol"] for frame in answer["frames"]]


def setUpModule():
    global SERVICE
    SERVICE = Service(unittest.addModuleCleanup, "--workers", "2", "--max-upload-mib", "1")


def published(stalls=False):
    return Binary().publish(SERVICE, stalls)


class Uploads(unittest.TestCase):
    def test_pprof_has_every_chain(self):
        made = scene.random_scene(random.Random(1), 300)
        reply = SERVICE.ask("/profile", tar(files_of(made)))
        self.assertEqual(scene.Profile(reply.body).totals("cpu-clock"), made.totals())
        self.assertEqual((reply.report["samples"], reply.report["damage"]), (300, None))

    def test_equal_pids_never_share_jit_names(self):
        scenes = [scene.Scene([scene.Sample([f"main{i}", f"hot{i}"])]) for i in range(6)]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            replies = pool.map(SERVICE.fold, [tar(files_of(made)) for made in scenes * 2])
        self.assertEqual([scene.read_folded(reply.body) for reply in replies],
                         [made.totals() for made in scenes * 2])
        bare = SERVICE.fold(scenes[0].path.read_bytes())
        self.assertEqual(bare.report["samples"], 1)
        self.assertNotIn(b"hot", bare.body)

    def test_a_bare_recording_gets_its_binaries_from_the_servers(self):
        recording = published().recording()
        for upload in recording, gzip.compress(recording):
            self.assertEqual(SERVICE.fold(upload).body, FOLDED)

    def test_binaries_in_each_kind_of_archive(self):
        def by_perf_archive(binary):
            folder, hex_id = f"bin/app/{binary.id.hex()}", binary.id.hex()
            return bz2.compress(tar({f"{folder}/elf": binary.data},
                                    {f".build-id/{hex_id[:2]}/{hex_id[2:]}": f"../../{folder}"}))

        for number, pack in enumerate([
                lambda data, binary: zipped({"run/a.data": data, "run/app": binary.data}),
                lambda data, binary: gzip.compress(tar({"./perf.data": data, "perf.data.old": data,
                                                        "./bin/app": binary.data})),
                lambda data, binary: tar({"perf.data": data, "opt/real": binary.data},
                                         {"bin/app": "../opt/real"}),
                lambda data, binary: tar({"perf.data": data,
                                          "perf.data.tar.bz2": by_perf_archive(binary)})]):
            binary = Binary()
            self.assertEqual(SERVICE.fold(pack(binary.recording(), binary)).body, FOLDED, number)

    def test_an_archive_of_a_pack(self):
        binary, folder = Binary(), harness.scratch()
        (folder / "perf.data").write_bytes(binary.recording())
        (folder / "app").write_bytes(binary.data)
        harness.unwcore("pack", "-o", "packed", cwd=folder)
        files = {str(path.relative_to(folder)): path.read_bytes()
                 for path in (folder / "packed").rglob("*") if path.is_file()}
        self.assertEqual(SERVICE.fold(zipped(files)).body, FOLDED)
        files["packed/unwcore-pack.txt"] = b"unwcore pack 99\n"
        self.assertIn(SERVICE.fold(tar(files)).status, range(400, 500))

    def test_a_jitdump_and_kallsyms(self):
        rec, code = builder.Recording(builder.Event(flags=(18, 20, 25), clock=1)), scene.CODE
        load = struct.pack("<2I4Q", 1, 1, code, code, 64, 0) + b"compiled\0" + bytes(64)
        reply = SERVICE.fold(tar({
            "perf.data": rec.file([
                rec.kernel_mmap(builder.KERNEL_TEXT, 0x1000, "[kernel.kallsyms]_text",
                                builder.KERNEL_TEXT),
                rec.comm(1, "app"), rec.mmap(2, code, 0x1000, "//anon"),
                rec.mmap(3, TEXT, 0x1000, "/srv/jit-1.dump"), rec.sample(9, code + 8),
                rec.sample(10, builder.KERNEL_TEXT + 0x108, misc=builder.KERNEL)]),
            "jit-1.dump": struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 1, 0, 0)
            + struct.pack("<IIQ", 0, 16 + len(load), 5) + load,
            "kallsyms": "".join(f"{builder.KERNEL_TEXT + offset:x} T {name}\n" for offset, name in [
                (0, "_text"), (0x100, "schedule"), (0x1000, "_etext")]).encode()}))
        self.assertEqual(scene.read_folded(reply.body),
                         {("app", "compiled"): 250, ("app", "schedule"): 250})

    def test_an_uploaded_binary_serves_no_other_request(self):
        binary = published()
        forged = {"perf.data": binary.recording(), "app": binary.data.replace(b"saver", b"forge")}
        self.assertIn(b"forge", SERVICE.fold(tar(forged)).body)
        self.assertEqual(SERVICE.fold(binary.recording()).body, FOLDED)

    def test_the_hosts_files_cannot_be_named(self):
        binary = Binary()
        host = harness.scratch() / "app"
        host.write_bytes(binary.data)
        climbing = "/.." * 20 + str(host)
        for number, upload in enumerate([
                binary.recording(str(host)),
                tar({"perf.data": binary.recording(str(host))}),
                tar({"perf.data": binary.recording(climbing)}),
                tar({"perf.data": binary.recording("/a!" + climbing), "a!/file": b""}),
                tar({"perf.data": binary.recording()},
                    {"app": host, "bin": host.parent, ".debug/app": climbing[1:]})]):
            reply = SERVICE.fold(upload)
            self.assertNotIn(b"saver", reply.body, number)
            self.assertEqual([module["build_id"] for module in reply.report["missing"]],
                             [binary.id.hex()])

    def test_a_cut_recording_gives_its_intact_samples(self):
        files = files_of(scene.Scene([scene.Sample(["main", "hot"]) for _ in range(100)]))
        reply = SERVICE.fold(tar({**files, "perf.data": files["perf.data"][:8000]}))
        self.assertIn(reply.report["samples"], range(30, 100))
        self.assertEqual(reply.body, b"app;main;hot %d\n" % (100 * reply.report["samples"]))
        self.assertTrue(reply.report["damage"])

    def test_bad_uploads_are_refused_with_the_cause(self):
        recording = Binary().recording()
        for upload, status, cause in [
                (b"text\n" * 100, 400, "perf"),
                (b"", 400, "empty"),
                (tar({"notes": b"text"}), 400, "holds 0"),
                (tar({"a.data": recording, "b.data": recording}), 400, "holds 2"),
                (tar({"../perf.data": recording}), 400, "leads outside"),
                (tar({"perf.data": recording, "perf.data/b": b""}), 400, "cannot unpack"),
                (tar({"a/" * 200 + "b": b""}), 413, "100 folders deep"),
                (gzip.compress(recording)[:-20], 400, "cannot unpack"),
                (zipped({"perf.data": recording})[:-20], 400, "cannot unpack"),
                (gzip.compress(bytes(1 << 20)) * 9, 413, f"{8 << 20} bytes once unpacked"),
                (builder.ZSTD_START, 415, "zstd")]:
            with self.subTest(cause):
                reply = SERVICE.fold(upload)
                self.assertEqual(reply.status, status)
                self.assertIn(cause, reply.body["error"])
        self.assertEqual(SERVICE.ask("/profile", b"", {"Content-Length": (1 << 20) + 1})[:2],
                         (413, {"error": f"the limit is {1 << 20} bytes"}))

    def test_an_upload_leaves_nothing_behind(self):
        binary = Binary()
        SERVICE.fold(tar({"perf.data": binary.recording(), "app": binary.data}))
        harness.wait_for(lambda: not list(SERVICE.spool.glob("*/upload-*")))
        self.assertNotIn("upload", builder.column(SERVICE.ask("/modules").body["scopes"], "scope"))


class SamplesAndAddresses(unittest.TestCase):
    def test_a_batch_inherits_the_outer_fields(self):
        batch = [{}, {"regs": {16: hex(CHAIN[2]), 7: STACK_POINTER}},
                 {"mappings": Binary().sample()["mappings"]}]
        answers = SERVICE.ask("/unwind", {**published().sample(), "samples": batch * 25})
        self.assertEqual([(answer["end"], symbols(answer)) for answer in answers.body["samples"]],
                         [("complete", NAMES), ("complete", ["_start"]),
                          ("no-binary", [None])] * 25)

    def test_addresses_get_a_name_or_a_reason(self):
        known, unknown = published().id.hex(), Binary().id.hex()
        reply = SERVICE.ask("/symbolize", {"addresses": [
            {"build_id": known, "address": VADDR + 0x240},
            {"build_id": known, "address": hex(VADDR + 0x102), "return_address": True},
            {"build_id": unknown, "address": VADDR}]})
        self.assertEqual([(name["symbol"], name.get("unnamed")) for name, in reply.body["names"]],
                         [("saver", None), ("leaf", None), (None, "no-binary")])

    def test_an_operator_sees_each_tenants_modules(self):
        binaries = {"a": published(), "b": Binary()}
        before = SERVICE.ask("/counters").body
        for tenant, binary in binaries.items():
            SERVICE.ask(f"/unwind?tenant={tenant}", binary.sample())
        states = {scope["scope"]: [(module["build_id"], module["binary"])
                                   for module in scope["modules"]]
                  for scope in SERVICE.ask("/modules").body["scopes"]}
        self.assertEqual(states["tenant a"], [(binaries["a"].id.hex(), "found")])
        self.assertEqual(states["tenant b"], [(binaries["b"].id.hex(), "missing")])
        after = SERVICE.ask("/counters").body
        self.assertEqual(after["fetched_bytes"] - before["fetched_bytes"], len(FRAMES))
        self.assertGreater(after["fetch_misses"], before["fetch_misses"])

    def test_bad_requests_are_refused_with_the_cause(self):
        sample = Binary().sample()
        for path, body, status, cause in [
                ("/unwind", {**sample, "arch": "vax"}, 400, "x86_64, arm, aarch64"),
                ("/unwind", {**sample, "regs": {16: 1 << 64}}, 400, "64-bit"),
                ("/unwind", {**sample, "mappings": sample["mappings"] * 2}, 400, "overlap"),
                ("/unwind", {**sample, "samples": [{}] * 10001}, 413, "10000 samples"),
                ("/unwind?timeout_ms=0", b"", 400, "timeout_ms"),
                ("/unwind", b"[" * 10000, 400, "bad request"),
                ("/symbolize", {"addresses": [{"address": 1}]}, 400, "lacks 'build_id'"),
                ("/symbolize", {"addresses": [{"address": 1, "build_id": ""}]}, 400, "1 to 64"),
                ("/other", b"", 404, "no such page")]:
            with self.subTest(cause):
                reply = SERVICE.ask(path, body)
                self.assertEqual(reply.status, status)
                self.assertIn(cause, reply.body["error"])


class Stalls(unittest.TestCase):
    def test_requests_that_wait_for_a_download_hold_no_worker(self):
        slow = published(stalls=True)
        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            try:
                SERVICE.await_counter("requests", 0)
                uploads = [pool.submit(SERVICE.fold, slow.recording()) for _ in range(3)]
                samples = [pool.submit(SERVICE.ask, "/unwind", slow.sample()) for _ in range(3)]
                SERVICE.await_counter("requests", 6)
                SERVICE.servers.wait_for(slow.url)
                self.assertEqual(SERVICE.fold(published().recording()).body, FOLDED)
                self.assertFalse(any(reply.done() for reply in uploads + samples))
            finally:
                slow.may_arrive.set()
        self.assertEqual([reply.result().body for reply in uploads], [FOLDED] * 3)
        self.assertEqual([symbols(reply.result().body) for reply in samples], [NAMES] * 3)
        self.assertEqual(SERVICE.servers.requests[slow.url], 1)

    def test_a_deadline_names_what_is_pending_and_the_fetch_goes_on(self):
        slow = published(stalls=True)

        def times_out_in_the_wait():
            """On a busy machine the deadline may pass before the file is even missed."""
            reply = SERVICE.ask("/profile?timeout_ms=100", slow.recording())
            self.assertIn(reply.status, (408, 504))
            return reply.body.get("pending") == [{"build_id": slow.id.hex(), "role": "binary"}]

        harness.wait_for(times_out_in_the_wait)
        slow.may_arrive.set()
        self.assertEqual(SERVICE.fold(slow.recording()).body, FOLDED)
        self.assertEqual(SERVICE.servers.requests[slow.url], 1)

    def test_stopping_cancels_a_stalled_request(self):
        service = Service(self.addCleanup)
        slow = Binary().publish(service, stalls=True)
        self.addCleanup(slow.may_arrive.set)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            reply = pool.submit(service.fold, slow.recording())
            service.servers.wait_for(slow.url)
            service.process.terminate()
        self.assertEqual(reply.result().status, 503)
        self.assertEqual(service.process.wait(WAIT_SECONDS), 0)
        self.assertEqual(list(service.spool.iterdir()), [])
