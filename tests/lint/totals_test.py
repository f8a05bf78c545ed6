# SPDX-License-Identifier: MIT
"""How CI counts tests, on logs that automake's own driver writes for made-up test programs."""
import re
import sys
import unittest

import harness

PASS = "ok 1 - fine\n1..1"
FAIL = "not ok 1 - bad\nnot ok 2 - worse\n1..2"
CRASH = "ok 1 - fine"


def skip(reason):
    return f"ok 1 - some.Test.test_thing # SKIP {reason}\n1..1"


def suite_log(*outputs):
    """The test-suite.log of programs that print this TAP."""
    folder = harness.scratch()
    logs = results = ""
    for output in outputs:
        harness.run("sh", harness.SOURCE / "build-aux/tap-driver.sh", "--test-name", "tests/a.py",
                    "--log-file", folder / "log", "--trs-file", folder / "trs", "--",
                    "printf", "%s\\n", output)
        logs += "SKIP: tests/a\n=============\n\n" + (folder / "log").read_text()
        results += (folder / "trs").read_text()
    verdicts = re.findall(r"^:test-result: (\w+)", results, re.M)
    summary = "".join(f"# {verdict + ':':6} {verdicts.count(verdict)}\n"
                      for verdict in ("PASS", "SKIP", "XFAIL", "FAIL", "XPASS", "ERROR"))
    (folder / "test-suite.log").write_text(summary + logs)
    return folder / "test-suite.log"


class Totals(unittest.TestCase):
    def check(self, passed, failed, *options, **logs):
        done = harness.run(sys.executable, "-B", harness.SOURCE / ".ci/totals.py", "--expected",
                           harness.SOURCE / ".ci/expected-skips", *options,
                           *(f"{task}={log}" for task, log in logs.items()), status=int(failed > 0))
        self.assertEqual(done.stdout.splitlines()[-1], f"{passed} passed, {failed} failed")
        return done.stdout

    def test_the_tasks_add_up(self):
        self.check(3, 0, check=suite_log(PASS, PASS), sanitize=suite_log(PASS))
        self.check(2, 3, check=suite_log(PASS, FAIL), sanitize=suite_log(CRASH))

    def test_what_a_machine_may_lack_is_no_failure(self):
        reasons = ["no tracepoints", "rustc is not installed"]
        for action in (lambda: harness.shared("no", "such", "file"),
                       lambda: harness.perf_failed("No permission to enable cpu-clock event.")):
            with self.assertRaises(unittest.SkipTest) as raised:
                action()
            reasons.append(str(raised.exception))
        self.assertIn("4 skipped", self.check(1, 0, check=suite_log(PASS, *map(skip, reasons))))

    def test_any_other_skip_is_a_failure_and_is_named(self):
        for reason in "perf is not installed", "no tracepoints, or whatever", "":
            self.assertIn(f"test_thing: {reason}\n",
                          self.check(1, 1, check=suite_log(PASS, skip(reason))))

    def test_a_sanitizer_is_an_excuse_only_in_its_own_task(self):
        log = suite_log(PASS, skip("a sanitizer has its own heap"),
                        "1..0 # SKIP malloc cannot be replaced in this build")
        self.check(1, 0, sanitize=log)
        self.check(1, 2, check=log)

    def test_a_program_without_tests_is_a_failure(self):
        self.check(1, 1, check=suite_log(PASS, "1..0"))

    def test_a_failed_task_counts_unless_its_tests_explain_it(self):
        self.check(1, 1, "--failed=check", check=suite_log(PASS))
        self.check(0, 2, "--failed=check", check=suite_log(FAIL))
        self.check(0, 3, "--failed=check", "--failed=lint", check=suite_log(FAIL))

    def test_a_missing_log_is_one_failure(self):
        missing = harness.scratch() / "test-suite.log"
        self.check(1, 1, check=suite_log(PASS), sanitize=missing)
        self.check(1, 1, "--failed=sanitize", check=suite_log(PASS), sanitize=missing)
