# SPDX-License-Identifier: MIT
"""Add up automake's test logs, and end with "N passed, N failed".

A skip that is not listed as expected counts as a failure. So does a task that left no log, or
that failed although none of its tests did.
"""
from __future__ import annotations

import argparse
import pathlib
import re
import sys

# A skipped test, or a whole skipped program. The heading of a program's log has only its name.
SKIP = re.compile(r"^SKIP: (\S+ .*?) ?# SKIP ?(.*)$|^SKIP: (\S+) - (.*)$", re.MULTILINE)


def expected_reasons(listing: pathlib.Path, task: str) -> list[str]:
    rows = [line.split(maxsplit=1) for line in listing.read_text().splitlines()
            if line.strip() and not line.startswith("#")]
    return [reason for where, reason in rows if where in ("any", task)]


def count(log: str, verdict: str) -> int:
    """A number from the summary at the top of a log."""
    return int(re.findall(rf"^# {verdict}: +(\d+)$", log, re.MULTILINE)[0])


def count_expected_skips(log: str, task: str, reasons: list[str]) -> int:
    """Also prints the other skips."""
    expected = 0
    for skip in SKIP.finditer(log):
        test, reason = skip[1] or skip[3], skip[2] or skip[4] or ""
        if any(re.fullmatch(pattern, reason) for pattern in reasons):
            expected += 1
        else:
            print(f"{task}: unexpected skip of {test}: {reason}")
    return expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--expected", type=pathlib.Path, required=True, metavar="FILE",
                        help="the list of expected skips")
    parser.add_argument("--failed", action="append", default=[], metavar="TASK",
                        help="a task that exited with an error")
    parser.add_argument("logs", nargs="+", metavar="TASK=LOG", help="a task's test-suite.log")
    options = parser.parse_args()

    passed = failed = skipped = 0
    failed_outside_tests = set(options.failed)
    for task, path in (argument.split("=", 1) for argument in options.logs):
        if not pathlib.Path(path).exists():
            failed_outside_tests.add(task)
            continue
        log = pathlib.Path(path).read_text(errors="replace")
        failed_tests = sum(count(log, verdict) for verdict in ("FAIL", "ERROR", "XPASS"))
        if failed_tests:
            failed_outside_tests.discard(task)
        expected = count_expected_skips(log, task, expected_reasons(options.expected, task))
        passed += count(log, "PASS")
        skipped += expected
        failed += failed_tests + max(count(log, "SKIP") - expected, 0)
    for task in sorted(failed_outside_tests):
        print(f"{task}: failed outside any test")
    failed += len(failed_outside_tests)
    print(f"{skipped} skipped as expected")
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
