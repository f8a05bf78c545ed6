# SPDX-License-Identifier: MIT
"""Prints the benchmarks' results as Markdown tables."""
import sys
from typing import Sequence


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [[title, *header], *rows]
    first, *widths = (max(3, *map(len, column)) for column in zip(*lines))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    for label, *cells in lines:
        print("|", " | ".join([label.ljust(first), *map(str.rjust, cells, widths)]), "|")
    print(flush=True)


def percent(part: int, whole: int, digits: int = 2) -> str:
    return f"{100 * part / whole:.{digits}f}" if whole else "-"


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
