# SPDX-License-Identifier: MIT
"""Programs on the cross C library, stepped under qemu-user. `make accuracy` has more builds."""
import unittest

import emulated
import truth


class Stepped(unittest.TestCase):
    def check(self, name, right=99.5, inferred=0):
        run = emulated.stepped(name, "--visits", "1", "--period", "3", "--interrupt", "2000")
        truth.expect(run.score("none", "--no-symbols"), right=right, silent=0.2, false=0.5,
                     inferred=inferred, samples=3000)

    def test_stripped_thumb_with_veneers_under_a_64_bit_kernel(self):
        self.check("thumb-O2-veneers")

    def test_static_arm(self):
        self.check("arm-O2-static")

    def test_clang_with_debug_frame(self):
        """clang does not save lr in give_up(), which never returns, so its caller is inferred."""
        self.check("clang-arm-O2-g", right=99.8, inferred=1.5)

    def test_signed_return_addresses(self):
        """The caller of longjmp's last part is inferred."""
        self.check("a64-O2-pac", right=99.95, inferred=0.3)


class Vectors(unittest.TestCase):
    def score(self, name, *options):
        run = emulated.stepped(name, "--vg", "4", "--visits", "3", "--interrupt", "300", *options)
        return run.score("none", "--no-symbols")

    def test_gcc(self):
        for name in "a64-sve", "a64-sve-no-fp":
            truth.expect(self.score(name, "--sample-vg"), right=99.9, false=0.1, samples=2000)

    def test_clang(self):
        """Before release 15, its tables describe no prologue or epilogue."""
        truth.expect(self.score("a64-clang-sve", "--sample-vg"), right=90, silent=0.1, false=0.1)

    def test_frame_pointers_give_the_length(self):
        truth.expect(self.score("a64-sve"), right=98, false=0.1)

    def test_a_function_with_vectors_is_seen_to_return(self):
        """Otherwise no call seems to lead to the code after a call of it."""
        result = self.score("a64-sve-no-cfi")
        self.assertNotIn("bad-frame", {verdict.found.end for _, verdict in result.verdicts})

    def test_without_either_the_chain_says_so(self):
        result = self.score("a64-sve-no-fp")
        truth.expect(result, right=50, false=0.1)
        self.assertEqual({verdict.found.end for _, verdict in result.verdicts
                          if verdict.wrong and not verdict.false}, {"no-register"})


class Endless(unittest.TestCase):
    def score(self, name):
        return emulated.stepped(name, "--visits", "1").score("none", "--no-symbols")

    def test_frame_size_kept_in_a_scratch_register(self):
        truth.expect(self.score("a64-endless"), false=0)

    def test_abandoned_link_register_gives_no_false_caller(self):
        truth.expect(self.score("clang-endless"), right=0, false=0)
