# SPDX-License-Identifier: MIT
"""Recordings by real ARM kernels, judged by the checker that comes with them."""
import collections
import functools
import runpy
import shutil
import tarfile
import unittest

import harness

ARMHF = ("thumb", "thumb-g", "thumb-exidx", "arm-fp", "arm-apcs", "clang-arm", "clang-thumb")


@functools.cache
def corpus():
    folder = harness.scratch()
    with tarfile.open(harness.shared("corpus", "arm", "recordings.tar.xz")) as archive:
        for member in archive:
            if member.isfile():
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@functools.cache
def checker():
    return runpy.run_path(harness.shared("corpus", "arm", "check-chains.py"))


def load_edges():
    """The calls that the recorded program can make, and the names of its functions."""
    return checker()["load"](harness.shared("corpus", "arm", "edges.txt"))


def parts_between_gaps(sample):
    """In the checker's form, which knows no gaps: (ip, symbol, module) for each frame."""
    parts = [[]]
    for frame in sample["frames"]:
        if frame.get("after_gap"):
            parts.append([])
        if frame["method"] != "kernel":
            parts[-1].append((0, frame.get("symbol"), frame.get("module") or "[unknown]"))
    return parts


@functools.cache
def all_parts(machine, name, sysroot):
    return [parts_between_gaps(sample) for sample in harness.replay(
        corpus() / machine / f"{name}.perf.data", "--no-inline",
        "--sysroot", corpus() / machine / sysroot)]


def user_chains(machine, name, sysroot="sysroot"):
    """The chain of each sample, up to any gap."""
    return [parts[0] for parts in all_parts(machine, name, sysroot)]


def shares(chains):
    """The percentage of chains with each verdict of the checker."""
    edges = load_edges()
    verdicts = collections.Counter(checker()["judge"](chain, None, *edges) for chain in chains)
    return {kind: 100 * verdicts[kind] / len(chains) for kind in ("valid", "wrong", "empty")}


class Corpus(unittest.TestCase):
    def check(self, machine, name, valid, sysroot="sysroot"):
        with self.subTest(name):
            result = shares(user_chains(machine, name, sysroot))
            self.assertGreaterEqual(result["valid"], valid, result)
            self.assertEqual(result["wrong"] + result["empty"], 0, result)

    def test_armhf(self):
        for name in ARMHF:
            self.check("armhf", f"{name}.dwarf", 99)

    def test_arm64(self):
        self.check("arm64", "a64.dwarf", 99)
        self.check("arm64", "a64-pac.dwarf", 99)

    def test_32_bit_tasks_on_arm64(self):
        self.check("arm64", "compat.dwarf", 98.5)
        self.check("arm64", "compat-exidx.dwarf", 98.5)

    def test_without_an_image_of_the_vdso(self):
        for machine, name in ("arm64", "compat"), ("arm64", "a64-pac"), ("armhf", "thumb"):
            shutil.copytree(corpus() / machine / "sysroot", corpus() / machine / "plain",
                            ignore=shutil.ignore_patterns(".debug"), dirs_exist_ok=True)
            self.check(machine, f"{name}.dwarf", 97, "plain")

    def test_kernel_made_chains_through_apcs_frames(self):
        """perf has 46% valid and 40% wrong."""
        self.check("armhf", "arm-apcs.fp", 68)

    def test_beyond_a_gap_only_true_chains_go_on(self):
        for name in ARMHF:
            beyond = [part for parts in all_parts("armhf", f"{name}.fp", "sysroot")
                      for part in parts[1:]]
            if name == "arm-apcs":
                self.assertGreater(len(beyond), 50)
                self.assertEqual(shares(beyond)["valid"], 100)
            else:
                self.assertEqual(beyond, [], name)

    def test_other_kernel_made_chains_keep_their_leaf_and_lose_their_junk(self):
        """The kernel can walk only APCS frames, so none of these chains reaches main."""
        functions = load_edges()[1]
        for name in sorted(set(ARMHF) - {"arm-apcs"}):
            with self.subTest(name):
                ours = user_chains("armhf", f"{name}.fp")
                perfs = list(checker()["samples"](corpus() / f"armhf/{name}.fp.perf-script.txt"))
                result = shares(ours)
                self.assertEqual(result["wrong"] + result["empty"], 0, result)
                self.assertEqual(len(ours), len(perfs))
                leaves = [(our[0][1:], their[0][1:]) for our, their in zip(ours, perfs)
                          if their and their[0][1] in functions]
                self.assertGreaterEqual(len(leaves), len(ours) // 2)
                self.assertEqual([pair for pair in leaves if pair[0] != pair[1]], [])
