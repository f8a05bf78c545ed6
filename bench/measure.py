# SPDX-License-Identifier: MIT
"""Measures the CPU time, wall time and peak memory of a command."""
from __future__ import annotations

import os
import pathlib
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from typing import NamedTuple

# A child's peak memory starts at its parent's. GNU time is a far smaller parent than Python.
GNU_TIME = shutil.which("time")
# A command that takes longer than this is not worth repeating.
SLOW_SECONDS = 5
QUICK_SECONDS = 1.5


class Cost(NamedTuple):
    cpu: float
    wall: float
    mib: float
    stopped: bool  # at the time limit, so that the figures are lower bounds

    def figure(self, field: str) -> str:
        return ">" * self.stopped + format(getattr(self, field), ".0f" if field == "mib" else ".3f")


def real_program(path: pathlib.Path) -> str:
    """Goes around libtool's wrapper script, which takes longer than a small replay."""
    hidden = path.parent / ".libs" / path.name
    if not hidden.exists():
        return str(path)
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [str(hidden.parent), os.environ.get("LD_LIBRARY_PATH")]))
    return str(hidden)


def descendants_cpu(pid: int, depth: int = 0) -> float:
    """The CPU seconds of the children's own children, which nobody reaps once those are killed."""
    try:
        with open(f"/proc/{pid}/stat") as stat:
            ticks = sum(map(int, stat.read().rpartition(")")[2].split()[11:15]))
        with open(f"/proc/{pid}/task/{pid}/children") as children:
            below = sum(descendants_cpu(int(child), depth + 1) for child in children.read().split())
    except OSError:
        return 0
    return below + (ticks / os.sysconf("SC_CLK_TCK") if depth > 1 else 0)


def kill_children(pid: int) -> None:
    """Leaves `pid` alive to reap them, so that their CPU time is still counted."""
    try:
        with open(f"/proc/{pid}/task/{pid}/children") as children:
            for child in children.read().split():
                os.kill(int(child), signal.SIGKILL)
    except OSError:
        os.killpg(pid, signal.SIGKILL)


def once(command: list[str], timeout: float, lean: bool) -> Cost:
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile() as errors:
        wrapper = [GNU_TIME, "-q", "-f", "%M", "-o", peak.name] if GNU_TIME and not lean else []
        start = time.perf_counter()
        child = subprocess.Popen(wrapper + command, stdin=subprocess.DEVNULL, stderr=errors,
                                 stdout=subprocess.DEVNULL, start_new_session=True)
        unreaped: list[float] = []

        def stop() -> None:
            unreaped.append(descendants_cpu(child.pid, depth=0 if wrapper else 1))
            if wrapper:
                kill_children(child.pid)
            else:
                os.kill(child.pid, signal.SIGKILL)

        timer = threading.Timer(timeout, stop)
        timer.start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        except KeyboardInterrupt:
            os.killpg(child.pid, signal.SIGKILL)
            raise
        finally:
            timer.cancel()
        wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode and wall < timeout:
            errors.seek(0)
            raise OSError(f"{' '.join(command)}: {errors.read()[-500:].decode(errors='replace')}")
        kib = int(peak.read() or usage.ru_maxrss)
    return Cost(usage.ru_utime + usage.ru_stime + sum(unreaped), wall, kib / 1024,
                bool(child.returncode))


def best(commands: list[tuple[list[str], float]], repeats: int, lean: bool = False) -> list[Cost]:
    """For each command and its timeout, the shortest times and the largest peak of several runs.

    The commands take `repeats` turns, so that a slow spell of the machine falls on all of them. A
    run's cost also depends on what ran before it, so all turns but the first are shuffled. A quick
    command runs three times in each: after a pause, a virtual machine first has to get its free
    memory back from the host. `lean` does without GNU time.
    """
    runs: list[list[Cost]] = [[] for _ in commands]
    turn = list(zip(commands, runs))
    shuffler = random.Random(1)
    for _ in range(repeats):
        for (command, timeout), costs in turn:
            if not costs or (not costs[-1].stopped and costs[-1].wall < SLOW_SECONDS):
                costs.append(once(command, timeout, lean))
            if costs[-1].wall < QUICK_SECONDS and not costs[-1].stopped:
                costs += [once(command, timeout, lean) for _ in range(2)]
        shuffler.shuffle(turn)
    return [Cost(min(cost.cpu for cost in costs), min(cost.wall for cost in costs),
                 max(cost.mib for cost in costs), costs[0].stopped) for costs in runs]
