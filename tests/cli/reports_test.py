# SPDX-License-Identifier: MIT
"""The summary, stats and explain tell why chains end and what would help."""
import collections
import json
import re
import shutil
import unittest

import harness
import scene
from harness import unwcore
from scene import Sample, Scene

WORKLOAD = harness.SOURCE / "tests" / "cli" / "workload.c"
BIG_FRAME = 20000


def count(values):
    return dict(collections.Counter(values))


class Summary(unittest.TestCase):
    def test_a_missing_binary_is_named_once_with_advice(self):
        alone = shutil.copy(scene.DEMO, harness.scratch())
        done = unwcore("replay", "--format", "jsonl", alone)
        self.assertEqual({json.loads(line)["end"] for line in done.stdout.splitlines()},
                         {"no-binary"})
        self.assertRegex(done.stderr, r"0\.0% complete\n.*\(100\.0%\) no-binary: .*--sysroot")
        self.assertEqual(len([line for line in done.stderr.splitlines() if "/demo" in line]), 1)
        (module,) = harness.stats(alone)["modules"]
        self.assertEqual((module["path"], list(module["ends"])), ("/demo", ["no-binary"]))
        self.assertTrue(module["problem"])

    def test_verbose_names_the_file_that_is_used(self):
        self.assertRegex(unwcore("replay", "--verbose", scene.DEMO).stderr,
                         r"using .*testdata/demo\n")

    def test_another_build_is_told_from_a_missing_file(self):
        root = harness.scratch()
        build_id = bytes.fromhex(harness.replay(scene.DEMO)[0]["frames"][0]["build_id"])
        (root / "demo").write_bytes(
            scene.DEMO.with_name("demo").read_bytes().replace(build_id, build_id[::-1]))
        errors = unwcore("replay", "--sysroot", root, shutil.copy(scene.DEMO, root)).stderr
        (line,) = [line for line in errors.splitlines() if "/demo" in line]
        self.assertIn("build", line)

    def test_recording_build_ids_is_advised_only_for_files_that_have_one(self):
        recording = scene.builder.Recording(scene.builder.Event(scene.builder.DWARF))
        for style, is_advised in ("sha1", True), ("none", False):
            program = harness.compile_program(harness.scratch() / "program", "-O2",
                                              f"-Wl,--build-id={style},-z,noseparate-code",
                                              harness.SOURCE / "tests/cli/workload.c")
            entry = scene.CODE + int.from_bytes(program.read_bytes()[24:28], "little") % 4096
            path = program.with_name("perf.data")
            path.write_bytes(recording.file([
                recording.mmap(1, scene.CODE, 4096, str(program)),
                recording.sample(2, entry, stack=recording.words(0, 0),
                                 regs={scene.builder.X86_SP: scene.STACK_TOP,
                                       scene.builder.X86_IP: entry})]))
            self.assertEqual("--buildid-mmap" in unwcore("replay", path).stderr, is_advised)

    def test_a_larger_dump_is_not_advised_where_the_kernel_stopped_copying(self):
        recording = scene.builder.Recording(scene.builder.Event(scene.builder.DWARF))
        sp = scene.STACK_TOP - 32
        path = harness.scratch() / "cut.data"
        path.write_bytes(recording.file([
            recording.mmap(1, scene.CODE, 4096, "//anon"),
            recording.sample(2, scene.CODE, stack=recording.words(sp + 64, scene.CODE + 64, 0, 0),
                             regs={scene.X86_BP: sp, scene.builder.X86_SP: sp,
                                   scene.builder.X86_IP: scene.CODE}, room=8192)]))
        errors = unwcore("replay", path).stderr
        self.assertRegex(errors, r"1 \(100.0%\) truncated: the kernel cut the dump")
        self.assertNotIn("--call-graph", errors)

    def test_lost_records(self):
        lossy = Scene([Sample(["main"])], more=lambda recording: [
            recording.side(2, recording.words(1, 37), 3, 10)])
        self.assertRegex(lossy.run().stderr, r"perf lost 37 records")
        self.assertEqual(harness.stats(lossy.path)["lost_records"], 37)


class Stats(unittest.TestCase):
    def test_it_counts_what_replay_writes(self):
        for arguments in ([], ["--skew", "none"], ["--strict"]):
            samples, got = harness.replay(scene.DEMO, "--no-inline", *arguments), harness.stats(
                scene.DEMO, *arguments)
            methods = [[frame["method"] for frame in sample["frames"]] for sample in samples]
            self.assertEqual(got["samples"], len(samples))
            self.assertEqual(got["ends"], count(sample["end"] for sample in samples))
            self.assertEqual(got["skew"], count(sample["skew"] for sample in samples))
            self.assertEqual(got["repairs"], count(each.get("repair", "none") for each in samples))
            self.assertEqual(got["skid"], count(str(s["skid"]) for s in samples if "skid" in s))
            self.assertEqual(got["methods"], count(sum(methods, [])))
            self.assertEqual(got["inferred"], sum("inferred" in chain for chain in methods))
            self.assertEqual([(module["path"], module["ends"]) for module in got["modules"]],
                             [("/demo", got["ends"])])
            self.assertEqual([(event["name"], event["period"]) for event in got["events"]],
                             [(samples[0]["event"], sum(each["period"] for each in samples))])

    @harness.only_with("zydis")
    def test_text_and_the_summary_have_the_same_numbers(self):
        got, text = harness.stats(scene.DEMO), unwcore("stats", scene.DEMO).stdout
        self.assertGreater(got["repaired"], 0)
        for name, number in [*got["repairs"].items(), *got["ends"].items(), *got["skew"].items()]:
            self.assertRegex(text, rf"\n +{name} +{number} ")
        self.assertRegex(unwcore("replay", scene.DEMO).stderr,
                         rf"{got['samples']} samples, .* {got['repaired']} repaired")

    def test_text_names_no_dump_size_where_nothing_was_cut(self):
        self.assertEqual(harness.stats(scene.DEMO)["enough_dump_size"], 0)
        self.assertNotIn("is enough", unwcore("stats", scene.DEMO).stdout)


class Explain(unittest.TestCase):
    def test_it_shows_the_chain_of_that_line(self):
        samples = harness.replay(scene.DEMO, "--no-inline")
        repaired = {sample.get("repair"): number for number, sample in enumerate(samples)}
        for number in {0, len(samples) - 1, *repaired.values()}:
            sample = samples[number]
            text = unwcore("explain", "--sample", number, scene.DEMO).stdout
            shown = {int(index): tuple(rest)
                     for index, *rest in re.findall(r"^#(\d+) +(\w+) +(\w+) (\w+)", text, re.M)}
            self.assertEqual([shown[index] for index in range(len(sample["frames"]))],
                             [(frame["method"], frame["ip"], frame["symbol"])
                              for frame in sample["frames"]])
            self.assertTrue(text.endswith(f"\nend: {sample['end']}\n"))
            for topic in ["repair"] if "repair" in sample else ["instruction", "rule", "slot"]:
                self.assertRegex(text, rf"\n +{topic} ")

    def test_a_sample_that_is_not_there(self):
        total = harness.stats(scene.DEMO)["samples"]
        self.assertRegex(unwcore("explain", "--sample", total, scene.DEMO, status=1).stderr,
                         rf"\Aunwcore: .*has {total}\b.*\n\Z")


class ShortDumps(unittest.TestCase):
    """The workload spins below a frame that is larger than perf's default dump."""

    @classmethod
    def setUpClass(cls):
        cls.folder = harness.scratch()
        cls.program = harness.compile_program(cls.folder / "workload", "-O2", "-g",
                                              f"-DFRAME={BIG_FRAME}", WORKLOAD)
        cls.recording = harness.record(cls.folder / "short.data", cls.program)

    def spinning(self, recording, *arguments):
        samples = [sample for sample in harness.replay(recording, *arguments)
                   if harness.symbols(sample)[:1] == ["leaf"]]
        self.assertGreater(len(samples), 10)
        return samples

    def test_the_suggested_size_is_enough(self):
        self.assertEqual({sample["end"] for sample in self.spinning(self.recording, "--no-stitch")},
                         {"truncated"})
        errors = unwcore("replay", "--no-stitch", self.recording).stderr
        self.assertRegex(errors, r"%\) truncated: ")
        size = int(re.search(r"--call-graph dwarf,(\d+)", errors)[1])
        self.assertGreater(size, BIG_FRAME)
        self.assertEqual(harness.stats(self.recording, "--no-stitch")["enough_dump_size"], size)
        self.assertRegex(unwcore("stats", "--no-stitch", self.recording).stdout,
                         rf"is enough +{size}\n")
        again = harness.record(self.folder / "long.data", self.program, call_graph=f"dwarf,{size}")
        self.assertEqual({tuple(harness.symbols(sample)[:3]) + (sample["end"],)
                          for sample in self.spinning(again, "--strict")},
                         {("leaf", "middle", "main", "complete")})

    def test_stitching_is_marked_and_can_be_turned_off(self):
        recording = harness.record(self.folder / "ladder.data", self.program, "ladder")
        stitched = [sample for sample in harness.replay(recording)
                    if sample["frames"] and sample["frames"][-1]["method"] == "stitched"]
        self.assertTrue(stitched)
        done = unwcore("replay", "--format", "flamegraph", recording)
        self.assertIn(f"{len(stitched)} stitched", done.stderr)
        self.assertTrue(any("% stitched" in facts and path[-1] == "main"
                            for path, (facts, _) in scene.read_flamegraph(done.stdout).items()))
        for option in ("--no-stitch", "--strict"):
            plain = {sample["time"]: sample for sample in harness.replay(recording, option)}
            for sample in stitched:
                self.assertEqual(plain[sample["time"]]["end"], "truncated")
                self.assertEqual(plain[sample["time"]]["frames"],
                                 [frame for frame in sample["frames"]
                                  if frame["method"] != "stitched"])
        for name in scene.FORMATS:
            self.assertEqual(len({unwcore("replay", "--format", name, "-j", jobs, recording,
                                          text=False).stdout for jobs in (1, 4)}), 1)
