# SPDX-License-Identifier: MIT
"""Reads a Firefox profile. The viewer silently drops what has a bad index, so all are checked."""
import collections
import decimal
import gzip
import json

MILLISECOND = 10**6
COLUMNS = {
    "stackTable": "prefix frame",
    "frameTable": "address inlineDepth category subcategory func nativeSymbol innerWindowID line "
                  "column",
    "funcTable": "name isJS relevantForJS resource source lineNumber columnNumber",
    "resourceTable": "lib name host type",
    "nativeSymbols": "libIndex address name functionSize",
    "sources": "uuid filename",
    "samples": "stack time weight",
    "markers": "data name startTime endTime phase category",
}
Frame = collections.namedtuple(
    "Frame", "name library address depth symbol start file line category subcategory")
# Times are in nanoseconds, and so is a weight that is a time. `stack` has names, or is None.
Row = collections.namedtuple("Row", "time stack weight cpu")


def rows(parent, name):
    table = parent[name]
    columns = {key: value for key, value in table.items() if isinstance(value, list)}
    assert set(columns) - {"threadCPUDelta"} == set(COLUMNS[name].split()), name
    assert {len(column) for column in columns.values()} == {table["length"]}, name
    return [dict(zip(columns, values)) for values in zip(*columns.values())]


def at(items, index):
    assert type(index) is int and 0 <= index < len(items), index
    return items[index]


def optional(items, index, none=None):
    return None if index == none else at(items, index)


def nanoseconds(milliseconds):
    assert milliseconds * MILLISECOND % 1 == 0
    return int(milliseconds * MILLISECOND)


class Profile:
    def __init__(self, data):
        self.text = gzip.decompress(data)
        top = json.loads(self.text.decode(), parse_float=decimal.Decimal)
        self.meta, self.libs, shared = top["meta"], top["libs"], top["shared"]
        assert self.meta["preprocessedProfileVersion"] == 60 and self.meta["interval"] > 0
        assert "grey" in [category["color"] for category in self.meta["categories"]]
        self.strings = shared["stringArray"]
        assert len(set(self.strings)) == len(self.strings)
        self.frames = self._frames(shared)
        self.stacks = []  # each a tuple of frames, root first
        for row in rows(shared, "stackTable"):
            prefix = optional(self.stacks, row["prefix"]) or ()
            frame = at(self.frames, row["frame"])
            if frame.depth:
                assert (prefix[-1].depth + 1, prefix[-1].symbol) == (frame.depth, frame.symbol)
            self.stacks.append((*prefix, frame))
        self.threads = top["threads"]
        for thread in self.threads:
            self._read_thread(thread)
        mains = [thread["pid"] for thread in self.threads if thread["isMainThread"]]
        assert len(set(mains)) == len(mains)

    def _frames(self, shared):
        def text(index):
            return at(self.strings, index)

        resources = [at(self.libs, row["lib"]) for row in rows(shared, "resourceTable")]
        for lib, name in zip(resources, shared["resourceTable"]["name"]):
            assert lib["name"] == text(name)
        files = [text(row["filename"]) for row in rows(shared, "sources")]
        functions = [(text(row["name"]), optional(resources, row["resource"], -1),
                      optional(files, row["source"])) for row in rows(shared, "funcTable")]
        symbols = [(text(row["name"]), at(self.libs, row["libIndex"]), row["address"])
                   for row in rows(shared, "nativeSymbols")]
        frames = []
        for row in rows(shared, "frameTable"):
            name, lib, file = at(functions, row["func"])
            symbol, symbol_lib, start = optional(symbols, row["nativeSymbol"]) or (None, None, None)
            category = at(self.meta["categories"], row["category"])
            assert symbol_lib is lib and -1 <= row["address"] < 2**31
            frames.append(Frame(name, lib and lib["path"], row["address"], row["inlineDepth"],
                                symbol, start, file, row["line"], category["name"],
                                at(category["subcategories"], row["subcategory"])))
        return frames

    def names(self, index):
        return None if index is None else tuple(frame.name for frame in at(self.stacks, index))

    def _read_thread(self, thread):
        """Adds "rows", and "waits" with the name, start, end and stack of each marker."""
        unit = {"tracing-ms": nanoseconds, "samples": lambda count: count}[
            thread["samples"]["weightType"]]
        thread["rows"] = [Row(nanoseconds(row["time"]), self.names(row["stack"]),
                              unit(row["weight"]), row.get("threadCPUDelta"))
                          for row in rows(thread, "samples")]
        assert not any(row.weight for row in thread["rows"] if row.stack is None)
        times = [thread["processStartupTime"], thread["registerTime"], *thread["samples"]["time"],
                 thread["unregisterTime"]]
        assert times == sorted(times) and times[0] >= 0 and isinstance(thread["pid"], str)
        assert thread["unregisterTime"] <= thread["processShutdownTime"]
        thread["waits"] = []
        for row in rows(thread, "markers"):
            assert row["phase"] == 1 and at(self.meta["categories"], row["category"])
            assert row["data"]["type"] in [schema["name"] for schema in self.meta["markerSchema"]]
            thread["waits"].append((at(self.strings, row["name"]), nanoseconds(row["startTime"]),
                                    nanoseconds(row["endTime"]),
                                    self.names(row["data"]["cause"]["stack"])))

    def totals(self):
        """As scene.read_folded() gives them."""
        totals = collections.Counter()
        for thread in self.threads:
            for row in thread["rows"]:
                if row.stack:
                    totals[(thread["name"], *row.stack)] += row.weight
        return totals

    def facts(self):
        """What the viewer's panel of information lists."""
        return {section["label"]: [(entry["label"], entry["value"]) for entry in section["entries"]]
                for section in self.meta["extra"]}
