#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""A symbolizer service on loopback. Binaries come from the servers in DEBUGINFOD_URLS.

POST /unwind takes a sample and answers with its named frames; GET /counters shows the store's.

    {"arch": "x86_64", "regs": {"16": RIP, "7": RSP}, "stack": BASE64, "skew": "none",
     "mappings": [{"start": N, "end": N, "offset": N, "build_id": HEX}]}
"""
import argparse
import base64
import http.server
import json
import os
import queue
import time
from ctypes import byref, c_uint64, c_void_p, sizeof
from typing import Any, Optional

import unwcore_ctypes as api

MAX_FRAMES = 1024
MAX_REQUEST_BYTES = 16 << 20
RETRY_SECONDS = 60
Json = dict[str, Any]


def text(value: Optional[bytes]) -> Optional[str]:
    return None if value is None else value.decode(errors="replace")


class Symbolizer:
    """One store for every thread, and a pool of workers that each serve one at a time."""

    def __init__(self, workers: int, budget: int, cache_dir: Optional[str]) -> None:
        self.library = api.load()
        self.store = c_void_p()
        # Requests are untrusted, so they must not be able to name this host's files.
        options = api.StoreOptions(flags=api.STORE_DEBUGINFOD | api.STORE_NO_HOST_FILES
                                   | api.STORE_TRIM_HEAP | api.STORE_RETRACT_MISSES,
                                   byte_budget=budget,
                                   cache_dir=os.fsencode(cache_dir) if cache_dir else None)
        self.library.unwcore_store_new(byref(options), byref(self.store))
        self.missing_since: dict[int, float] = {}
        self.idle: queue.LifoQueue[c_void_p] = queue.LifoQueue()
        for _ in range(workers):
            worker = c_void_p()
            self.library.unwcore_worker_new(self.store, None, byref(worker))
            self.idle.put(worker)

    def make_space(self, mappings: list[Json]) -> c_void_p:
        entries = (api.Mapping * len(mappings))()
        for entry, mapping in zip(entries, mappings):
            build_id = bytes.fromhex(mapping["build_id"])
            identity = api.ModuleId(build_id=build_id, build_id_size=len(build_id))
            module = c_void_p()
            self.library.unwcore_store_get_module(self.store, byref(identity), byref(module))
            entry.start, entry.end = mapping["start"], mapping["end"]
            entry.file_offset, entry.module = mapping["offset"], module
        space = c_void_p()
        self.library.unwcore_space_new(entries, len(entries), sizeof(api.Mapping), byref(space))
        return space

    def name(self, frames: Any, count: int) -> list[Json]:
        names, name = c_void_p(), api.Name()
        options = api.NamingOptions(flags=api.NAMING_INLINE | api.NAMING_LINES)
        self.library.unwcore_symbolize(frames, count, sizeof(api.Frame), byref(options),
                                       byref(names))
        named = []
        try:
            for index, frame in enumerate(frames[:count]):
                for depth in range(self.library.unwcore_names_depth(names, index)):
                    self.library.unwcore_names_get(names, index, depth, byref(name))
                    named.append({"ip": hex(frame.ip), "symbol": text(name.symbol),
                                  "file": text(name.file), "line": name.line,
                                  "inlined": bool(name.flags & api.NAME_INLINED),
                                  "method": text(self.library.unwcore_method_name(frame.method))})
        finally:
            self.library.unwcore_names_free(names)
        return named

    def note_missing(self, module: int) -> None:
        """A binary may be uploaded after its first samples, so look again now and then."""
        now = time.monotonic()
        if now - self.missing_since.setdefault(module, now) > RETRY_SECONDS:
            self.missing_since[module] = now
            self.library.unwcore_module_retry(module)

    def unwind(self, request: Json) -> Json:
        stack = base64.b64decode(request["stack"], validate=True)
        regs = (c_uint64 * 64)()
        sample = api.Sample(arch=api.ARCHES[request["arch"]], regs=regs, stack=stack,
                            stack_size=len(stack), skew=api.SKEWS[request.get("skew", "none")],
                            skid_ip=request.get("skid_ip", 0))
        for number, value in request["regs"].items():
            regs[int(number)] = value
            sample.reg_mask |= 1 << int(number)
        frames, result = (api.Frame * MAX_FRAMES)(), api.Result()
        space = self.make_space(request["mappings"])
        worker = self.idle.get()
        try:
            self.library.unwcore_unwind(worker, space, byref(sample), frames, MAX_FRAMES,
                                        sizeof(api.Frame), byref(result))
        finally:
            self.idle.put(worker)
            self.library.unwcore_space_unref(space)
        end = text(self.library.unwcore_end_name(result.end))
        if end == "no-binary":
            self.note_missing(frames[result.frame_count - 1].module)
        return {"end": end, "frames": self.name(frames, result.frame_count)}

    def counters(self) -> Json:
        counters = api.StoreCounters()
        self.library.unwcore_store_get_counters(self.store, byref(counters))
        return {field[0]: getattr(counters, field[0]) for field in counters._fields_[1:]}


class Handler(http.server.BaseHTTPRequestHandler):
    symbolizer: Symbolizer
    timeout = 30

    def answer(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self) -> None:
        if self.path != "/counters":
            return self.answer(404, {"error": "no such page"})
        return self.answer(200, self.symbolizer.counters())

    def do_POST(self) -> None:
        if self.path != "/unwind":
            return self.answer(404, {"error": "no such page"})
        try:
            length = int(self.headers["Content-Length"])
            if not 0 <= length <= MAX_REQUEST_BYTES:
                return self.answer(413, {"error": f"the limit is {MAX_REQUEST_BYTES} bytes"})
            return self.answer(200, self.symbolizer.unwind(json.loads(self.rfile.read(length))))
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            return self.answer(400, {"error": f"bad request: {error!r}"})
        except api.Error as error:
            return self.answer(503 if error.code == api.E_NO_MEMORY else 400, {"error": str(error)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8080, help="0 picks a free one")
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--budget-mib", type=int, default=256)
    parser.add_argument("--cache-dir", help="a rule cache, which replicas may share")
    options = parser.parse_args()
    Handler.symbolizer = Symbolizer(options.workers, options.budget_mib << 20, options.cache_dir)
    with http.server.ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
