# SPDX-License-Identifier: MIT
"""tap.py FILE [PATTERN]...: run the unittest cases of FILE and print TAP."""
import gc
import importlib
import pathlib
import sys
import unittest


class TapResult(unittest.TestResult):
    count = 0

    def report(self, verdict, test, note=""):
        self.count += 1
        print(f"{verdict} {self.count} - {test.id().replace('#', '')}{note}", flush=True)

    def addSuccess(self, test):
        self.report("ok", test)

    def addSkip(self, test, reason):
        self.report("ok", test, f" # SKIP {' '.join(reason.split())}")

    def addError(self, test, err):
        super().addError(test, err)
        self.report("not ok", test)
        for line in self.errors[-1][1].splitlines():
            print("#", line)

    addFailure = addError

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(subtest, err)


def main():
    # Tests parse millions of frames into objects without cycles. At its usual rate, the collector
    # takes up to a third of their time.
    gc.set_threshold(1_000_000)
    path = pathlib.Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(path.parent))
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in sys.argv[2:]] or None
    result = TapResult()
    loader.loadTestsFromModule(importlib.import_module(path.stem)).run(result)
    print(f"1..{result.count}")


if __name__ == "__main__":
    main()
