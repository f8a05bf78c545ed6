# SPDX-License-Identifier: MIT
"""The manual, the man page and the completion keep up with the command."""
import re
import unittest

import harness
import scene
from harness import unwcore

MAN_PAGE = (harness.SOURCE / "docs" / "unwcore.1").read_text().replace("\\-", "-")
COMMANDS = re.findall(r"^  ([a-z]+)   ", unwcore("--help").stdout.split("Examples")[0], re.M)


def manual(page):
    return (harness.SOURCE / "docs" / page).read_text()


def options_of(command):
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", unwcore(command, "--help").stdout, re.M))


def complete(*words, **options):
    harness.need("bash")
    script = ('source "$0"; COMP_WORDS=(unwcore "$@"); COMP_CWORD=$#; _unwcore; '
              'printf "%s\\n" "${COMPREPLY[@]}"')
    return set(harness.run("bash", "-c", script, harness.SOURCE / "cli/completion/unwcore", *words,
                           **options).stdout.splitlines())


class Docs(unittest.TestCase):
    def assert_documented(self, words, page):
        self.assertTrue(words)
        for word in words:
            self.assertTrue(re.search(rf"`(unwcore )?{word}[` ]", manual(page)), word)
            self.assertTrue(re.search(rf"^\.[BS].*[ \"]{word}([ \"]|$)", MAN_PAGE, re.M), word)

    def test_commands_formats_and_options(self):
        self.assertLessEqual({"replay", "stats", "explain", "verify", "cache"}, set(COMMANDS))
        self.assert_documented(COMMANDS, "commands.md")
        self.assert_documented(scene.FORMATS, "formats.md")
        for command in COMMANDS:
            self.assert_documented(options_of(command), "commands.md")
            self.assertIn(f"Examples:\n  unwcore {command}", unwcore("help", command).stdout)

    def test_methods_end_reasons_and_repairs(self):
        header = (harness.SOURCE / "libunwcore" / "unwcore.h").read_text()
        self.assert_documented([name.lower().replace("_", "-") for name in
                                re.findall(r"UNWCORE_(?:METHOD|END|REPAIR)_(\w+) =", header)],
                               "chains.md")

    def test_json_keys(self):
        self.assert_documented({key for sample in harness.replay(scene.DEMO, "--lines")
                                for part in (sample, *sample["frames"]) for key in part},
                               "formats.md")
        for key in harness.stats(scene.DEMO):
            self.assertIn(f"`{key}`", manual("commands.md"))

    def test_version_lists_the_optional_parts(self):
        text = unwcore("--version").stdout
        self.assertRegex(text, r"\Aunwcore \d+\.\d+")
        for part in ("zstd", "lzma", "libiberty", "libtraceevent", "debuginfod", "libcurl",
                     "libunwind"):
            self.assertRegex(text, rf" [-+]{part}\b")


class Completion(unittest.TestCase):
    def test_commands_and_their_options(self):
        self.assertEqual(complete(""), {*COMMANDS, "--help", "--version"})
        for command in COMMANDS:
            self.assertEqual(complete(command, "--"), options_of(command))

    def test_arguments(self):
        folder = harness.scratch()
        (folder / "a b.data").touch()
        (folder / "a folder").mkdir()
        self.assertEqual(complete("replay", "--format", ""), set(scene.FORMATS))
        self.assertEqual(complete("replay", "--format", "=", "f"),
                         {"folded", "firefox", "flamegraph"})
        self.assertEqual(complete("stats", "--format", "="), {"text", "json"})
        self.assertEqual(complete("cache", "p"), {"prune"})
        self.assertEqual(complete("replay", "--sysroot", "a", cwd=folder), {"a folder"})
        self.assertEqual(complete("replay", "a", cwd=folder), {"a b.data", "a folder"})
