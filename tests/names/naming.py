# SPDX-License-Identifier: MIT
"""What the naming tests share: asking the library, and asking binutils and LLVM for the truth."""
import collections
import json

import harness

PROGRAMS = harness.SOURCE / "tests/names/programs"
DRIVER = harness.BUILD / "tests/names/name_addresses"
INLINE, LINES, MANGLED = 1, 2, 4
RETURN_ADDRESS, FILE_OFFSET, SIGNAL = 1, 2, 8
INLINED, SYNTHETIC = 1, 2

Name = collections.namedtuple("Name", "symbol file line flags start")
Symbol = collections.namedtuple("Symbol", "start size")


def drive(module, addresses, *options, **keywords):
    return harness.run(DRIVER, *options, module,
                       input="".join(f"{address:x}\n" for address in addresses), **keywords)


def ask(module, addresses, *options):
    """For each address its names, innermost first."""
    answers = []
    for block in drive(module, addresses, *options).stdout.split("\n\n")[:-1]:
        rows = [line.split("\t") for line in block.split("\n")]
        answers.append([Name(row[0], row[1], *map(int, row[2:])) for row in rows])
    assert len(answers) == len(addresses)
    return answers


def own_names(module, addresses, *options):
    return [names[-1].symbol for names in ask(module, addresses, *options)]


def functions(binary, *options):
    """Code symbols by raw name, as nm lists them."""
    harness.need("llvm-nm")
    found = {}
    for line in harness.run("llvm-nm", "-P", *options, binary).stdout.splitlines():
        name, kind, *numbers = line.split()
        if kind in "tTwWi":
            found[name] = Symbol(*(int(number, 16) for number in numbers))
    return found


def code_addresses(binary, step=1):
    return sorted({address for start, size in functions(binary).values()
                   for address in range(start, start + size, step)})


def by_llvm(binary, addresses):
    """For each address its (linkage or plain name, file, line), innermost first."""
    harness.need("llvm-symbolizer")
    done = harness.run("llvm-symbolizer", "--no-demangle", "--output-style=JSON", "--obj", binary,
                       input="".join(f"{address:#x}\n" for address in addresses))
    return [[(frame["FunctionName"], frame["FileName"], frame["Line"])
             for frame in json.loads(line)["Symbol"]] for line in done.stdout.splitlines()]
