# SPDX-License-Identifier: MIT
"""Processes over time, and the identities of their modules, on built recordings."""
import os
import sys
import unittest

import builder as b
import harness
from builder import KERNEL, KERNEL_TEXT, Recording, column, read

REC = Recording()
START = [REC.comm(1, "parent", is_exec=True), REC.mmap(2, 0x1000, 0x1000, "/parent")]
ONE, TWO = bytes(range(1, 21)), bytes(range(2, 10))


def seen(records, *keys, rec=REC):
    samples, end = read(rec.file(records))
    assert not end["error"], end
    return [tuple(sample.get(key) for key in keys) for sample in samples]


class Processes(unittest.TestCase):
    def test_a_child_has_its_own_copy_until_it_execs(self):
        samples = seen(START + [
            REC.fork(3, 2, 1), REC.mmap(4, 0x1000, 0x1000, "/later"), REC.sample(5, pid=2),
            REC.comm(6, "child", pid=2, is_exec=True), REC.sample(7, pid=2), REC.sample(8)],
            "comm", "module", "thread")
        self.assertEqual([sample[:2] for sample in samples],
                         [("parent", "/parent"), ("child", None), ("parent", "/later")])
        self.assertEqual(len({sample[2] for sample in samples}), 3)

    def test_threads_share_mappings_and_outlive_their_leader(self):
        churn = [record for n in range(100, 1200)
                 for record in (REC.fork(n, n, 1), REC.exit(n, n))]
        self.assertEqual(seen(START + [
            REC.fork(3, 1, 1, tid=2), REC.comm(4, "worker", tid=2), REC.mmap(5, 0x1000, 16, "/new"),
            REC.exit(6, 1), REC.sample(7), *churn, REC.sample(2000, tid=2)], "comm", "module"),
            [("parent", "/new"), ("worker", "/new")])

    def test_a_reused_pid_starts_afresh_and_is_not_reaped_for_the_old_one(self):
        churn = [record for n in range(100, 1200)
                 for record in (REC.fork(n, n, 1), REC.exit(n, n))]
        self.assertEqual(seen(START + [
            REC.fork(3, 2, 1), REC.mmap(4, 0x5000, 16, "/old", pid=2), REC.exit(5, 2),
            REC.fork(6, 2, 1), *churn, REC.sample(2000, 0x5000, pid=2), REC.sample(2001, pid=2)],
            "module"), [(None,), ("/parent",)])

    def test_made_up_forks_leave_a_running_child_alone(self):
        own = REC.mmap(0, 0x5000, 16, "/child", pid=2)
        for records in [REC.fork(0, 2, 1, misc=1 << 13), own], [own, REC.fork(0, 2, 1)]:
            self.assertEqual(seen([REC.mmap(0, 0x1000, 16, "/parent"), *records,
                                   REC.sample(1, pid=2), REC.sample(2, 0x5000, pid=2)], "module"),
                             [(None,), ("/child",)])

    def test_unannounced_threads_are_named_as_by_perf(self):
        self.assertEqual(seen([REC.sample(1, pid=0), REC.sample(2, pid=7), REC.sample(3, pid=-1)],
                              "comm"), [("swapper",), (":7",), (":-1",)])

    def test_a_mapping_may_end_at_or_past_the_top(self):
        self.assertEqual(seen([REC.kernel_mmap(KERNEL_TEXT, 2**63, "[kernel.kallsyms]_text"),
                               REC.mmap(1, 0x1000, 0, "/empty"), REC.sample(2),
                               REC.sample(3, 2**64 - 9000, misc=KERNEL)], "module"),
                         [(None,), ("[kernel.kallsyms]",)])


class MovedText(unittest.TestCase):
    """The library's text is at 15 to 21 MiB, and its data follow."""
    MIB = 1 << 20
    JIT = "/tmp/perf-1.map"

    def module_after(self, *mappings, at=16 * MIB):
        records = [REC.mmap(2, 2 * self.MIB + 4096, 3 * self.MIB, "/bin/server"),
                   REC.mmap(3, 15 * self.MIB, 6 * self.MIB, "/lib/big.so"),
                   REC.mmap(3, 21 * self.MIB, self.MIB, "/lib/big.so", prot=1),
                   *(REC.mmap(4 + n, int(start * self.MIB), int(size * self.MIB), name, prot=prot)
                     for n, (start, size, name, prot) in enumerate(mappings)), REC.sample(99, at)]
        return seen(records, "module")[0][0]

    def test_huge_pages_over_a_part_of_a_library(self):
        for name in "//anon", "/anon_hugepage (deleted)", "/mnt/libhugetlbfs.tmp.x (deleted)":
            self.assertEqual(self.module_after((16, 4, name, 3), (16, 4, name, 5)), "/lib/big.so")

    def test_a_move_in_steps_that_the_kernel_merges(self):
        self.assertEqual(self.module_after((16, 2, "//anon", 7), (16, 4, "//anon", 7),
                                           (17, 1 / 256, "//anon", 5), at=17 * self.MIB),
                         "/lib/big.so")

    def test_huge_pages_may_reach_beyond_the_programs_text(self):
        self.assertEqual(self.module_after((2, 4, "/dev/hugepages/x", 5), at=3 * self.MIB),
                         "/bin/server")

    def test_jit_code_where_a_library_was(self):
        for mappings in ([(16, 0.25, "//anon", 7)], [(14, 4, "//anon", 7)],
                         [(14, 8, "//anon", 0), (16, 2, "//anon", 7)],
                         [(21, 1, "//anon", 3), (16, 2, "//anon", 7)],
                         [(16, 4, "//anon", 5), (16, 6, "//anon", 7)]):
            self.assertEqual(self.module_after(*mappings), self.JIT, mappings)

    def test_a_perf_map_shows_code_to_be_jit_code(self):
        folder = harness.scratch()
        (folder / "perf-1.map").write_text(f"{17 * self.MIB:x} 10 compiled\n")
        (folder / "perf.data").write_bytes(REC.file([
            REC.mmap(1, 15 * self.MIB, 6 * self.MIB, "/lib/big.so"),
            REC.mmap(2, 16 * self.MIB, 2 * self.MIB, "//anon"), REC.sample(3, 17 * self.MIB)]))
        self.assertEqual(harness.symbols(harness.replay(folder / "perf.data")[0]), ["compiled"])


class Modules(unittest.TestCase):
    def test_build_ids_from_the_table_and_from_mappings(self):
        rec = Recording()
        rec.features[b.BUILD_IDS] = rec.build_id("/a", ONE) + rec.build_id("/b", ONE)
        self.assertEqual(seen([
            rec.mmap(1, 0x1000, 16, "/a"), rec.mmap(1, 0x2000, 16, "/b", build_id=TWO),
            rec.mmap(1, 0x3000, 16, "/c"), *(rec.sample(2, n << 12) for n in (1, 2, 3))],
            "build_id", rec=rec), [(ONE.hex(),), (TWO.hex(),), ("",)])

    def test_two_ids_for_one_path_are_not_guessed_between(self):
        for ids, expected in ([ONE, ONE], ONE.hex()), ([ONE, TWO], ""), ([ONE, TWO, ONE], ""):
            rec = Recording()
            rec.features[b.BUILD_IDS] = b"".join(rec.build_id("/parent", each) for each in ids)
            self.assertEqual(seen(START + [rec.sample(3)], "build_id", rec=rec), [(expected,)])

    def test_a_build_id_may_follow_its_mapping(self):
        samples, _ = read(REC.pipe(START + [REC.sample(3), REC.round(), REC.round(),
                                            REC.build_id("/parent", ONE), REC.sample(4)]))
        self.assertEqual(column(samples, "build_id"), ["", ONE.hex()])

    def test_an_inode_is_evidence_only_on_the_same_host_and_without_an_id(self):
        for host, build_id, inode in (os.uname().nodename, None, 77), ("far away", None, 0), (
                os.uname().nodename, ONE, 0):
            rec = Recording(machine="")
            rec.features[b.HOSTNAME] = rec.string(host)
            if build_id:
                rec.features[b.BUILD_IDS] = rec.build_id("/parent", build_id)
            self.assertEqual(seen(START + [rec.sample(3)], "inode", rec=rec), [(inode,)])

    def test_a_32_bit_task_never_gets_the_64_bit_vdso(self):
        for table, low in ([], ""), ([REC.build_id("[vdso32]", TWO)], TWO.hex()):
            rec = Recording(release="2.6.0-other")
            rec.features[b.BUILD_IDS] = b"".join([rec.build_id("[vdso]", ONE), *table])
            self.assertEqual(seen([
                rec.mmap(1, 2**46, 16, "[vdso]"), rec.mmap(1, 2**31, 16, "[vdso]", pid=2),
                rec.sample(2, 2**46), rec.sample(3, 2**31, pid=2)], "module", "build_id", rec=rec),
                [("[vdso]", ONE.hex()), ("[vdso32]", low)])

    def test_another_kernels_vdso_without_an_id_has_no_image(self):
        for release, kind in (os.uname().release, b.VDSO), ("2.6.0-other", b.SPECIAL):
            rec = Recording(machine="", release=release)
            start = 2**(14 + 32 * (sys.maxsize > 2**32))
            self.assertEqual(seen([rec.mmap(1, start, 16, "[vdso]"), rec.sample(2, start)], "kind",
                                  rec=rec), [(kind,)])

    def test_jit_code_its_dump_and_injected_files(self):
        self.assertEqual(seen([
            REC.mmap(1, 0x1000, 0x1000, "//anon", prot=7), REC.sample(2),
            REC.mmap(3, 0x9000, 0x1000, "/x/jit-1.dump"), REC.sample(4),
            REC.mmap(5, 0x1000, 0x10, "/x/jitted-1-0.so"),
            REC.mmap(6, 0x1000, 0x1000, "//anon", prot=3), REC.mmap(7, 0, 0x3000, "//anon"),
            REC.sample(8), REC.sample(9, 0x1010)], "kind", "module", "jitdump"),
            [(b.JIT, "/tmp/perf-1.map", ""), (b.JIT, "/tmp/perf-1.map", "/x/jit-1.dump"),
             (b.FILE, "/x/jitted-1-0.so", ""), (b.JIT, "/tmp/perf-1.map", "/x/jit-1.dump")])

    def test_an_executable_stack_is_no_code(self):
        records = [REC.mmap(1, 0x1000, 16, "[stack]", prot=7), REC.sample(2)]
        self.assertEqual(seen(records, "module"), [(None,)])

    def test_the_kernel_its_modules_and_bpf_programs(self):
        rec, module, program = Recording(), KERNEL_TEXT + 2**28, KERNEL_TEXT + 2**29
        rec.features[b.BUILD_IDS] = rec.build_id("/boot/vmlinux-6", ONE, KERNEL)

        def symbol(time, flags):
            return rec.side(17, rec.pack("QIHH", program, 16, 1, flags) + b.padded("bpf_x"), time)
        self.assertEqual(seen([
            rec.kernel_mmap(KERNEL_TEXT, 4096, "[kernel.kallsyms]_stext", KERNEL_TEXT + 8),
            rec.kernel_mmap(module, 4096, "/lib/x.ko"), symbol(1, 0), symbol(3, 1),
            *(rec.sample(2, ip, misc=KERNEL) for ip in (KERNEL_TEXT, module, program)),
            rec.sample(4, program, misc=KERNEL)],
            "module", "anchor", "anchor_addr", "build_id", rec=rec),
            [("[kernel.kallsyms]", "_stext", KERNEL_TEXT + 8, ONE.hex()),
             ("/lib/x.ko", "", module, ""), ("bpf_x", "", program, ""), (None,) * 4])
