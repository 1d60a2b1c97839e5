"""Starts, forks, signals and kills serving processes at random, then audits their files.

    soak.py FOLDER [--processes=300] [--seed=0]

Every process names the same dump. Each feeds its own number to the net, and counts its runs in
shared memory, which outlasts it. The files must then merge to exactly the runs that were made. Only
a process that got SIGKILL may lack some: those since the last refresh that was seen on the disk.
"""

import argparse
import contextlib
import ctypes
import mmap
import os
import random
import re
import signal
import subprocess
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import quantscope
from caffe2.python import core, workspace

MOST_ALIVE = 4
VALUES = 64
REFRESH_SECONDS = 0.05
PERIOD = re.compile(r"_\d+\.json$")
PR_SET_CHILD_SUBREAPER = 36

SLOT = np.dtype([(name, np.int64) for name in ("pid", "started", "finished", "order", "child")])
SERVE, PAUSE, FORK, EXIT, EXIT_AT_ONCE = range(5)


class Server:
    """One process. It serves on a thread, while its main thread takes orders."""

    def __init__(self, ledger, number):
        self.ledger, self.number = ledger, number
        self.slot = ledger[number]
        self.done = threading.Event()

    def serve(self):
        while not self.done.is_set():
            if self.slot["order"] == PAUSE:
                time.sleep(0.001)
                continue
            self.slot["started"] += 1
            workspace.RunNet("net")
            self.slot["finished"] += 1
            time.sleep(0.0002)

    def live(self):
        """Returns the number of its child in that child, and otherwise exits."""
        workspace.FeedBlob("x", np.full(VALUES, self.number, np.float32))
        thread = threading.Thread(target=self.serve)
        thread.start()
        self.slot["pid"] = os.getpid()
        while (order := self.slot["order"]) not in (EXIT, EXIT_AT_ONCE):
            if order == FORK:
                child = int(self.slot["child"])
                if os.fork() == 0:
                    return child
                self.slot["order"] = SERVE
            time.sleep(0.001)
        if order == EXIT_AT_ONCE:
            os._exit(0)
        self.done.set()
        thread.join()
        ctypes.CDLL(None).exit(0)  # The C library's, which leaves the driver's Python alone.


def start_server(ledger, number, dump_freq):
    """The driver observes nothing itself, so to quantscope its child is a new process."""
    if os.fork() != 0:
        return
    try:
        net = core.Net("net")
        net.Relu(net.Negative("x", "y"), "z")
        workspace.CreateBlob("x")
        workspace.CreateNet(net)
        quantscope.observe(net, "x.json", dump_freq=dump_freq, refresh_seconds=REFRESH_SECONDS)
        while True:
            number = Server(ledger, number).live()
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def final_dumps():
    return [path for path in Path().glob("x*.json") if not PERIOD.search(path.name)]


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.002)


class Driver:
    def __init__(self, processes, seed):
        self.random = random.Random(seed)
        self.ledger = np.frombuffer(mmap.mmap(-1, SLOT.itemsize * (processes + 1)), SLOT)
        self.unborn = list(range(processes, 0, -1))
        self.alive = []
        self.least = {}  # For those that were killed, the runs that must be on the disk.
        self.events = Counter()

    def run(self):
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # Orphans become ours to reap.
        try:
            while self.unborn or self.alive:
                has_room = self.unborn and len(self.alive) < MOST_ALIVE
                if has_room and (not self.alive or self.random.random() < 0.55):
                    self.add_process()
                else:
                    self.end_process(self.random.choice(self.alive))
                time.sleep(self.random.uniform(0, REFRESH_SECONDS))
        finally:
            for number in self.alive:
                os.kill(self.ledger[number]["pid"], signal.SIGKILL)

    def add_process(self):
        number = self.unborn.pop()
        if self.alive and self.random.random() < 0.4:
            parent = self.ledger[self.random.choice(self.alive)]
            parent["child"], parent["order"] = number, FORK
            wait_until(lambda: parent["order"] == SERVE, "a fork")
            self.events["forked"] += 1
        else:
            start_server(self.ledger, number, self.random.choice([-1, 25]))
            self.events["started"] += 1
        wait_until(lambda: self.ledger[number]["pid"] != 0, "a process to start")
        self.alive.append(number)

    def runs_on_disk(self, number):
        for path in sorted(final_dumps(), key=lambda path: "earlier" in path.name):
            with contextlib.suppress(quantscope.Error):  # It was renamed meanwhile.
                if (dump := quantscope.read_dump(path))["x"].min == number:
                    return dump.runs
        return 0

    def end_process(self, number):
        slot = self.ledger[number]
        pid, finished = int(slot["pid"]), int(slot["finished"])
        way = self.random.choice(
            ["exit", "_exit", "SIGTERM", "SIGTERM when idle", "SIGKILL", "SIGKILL after a refresh"]
        )
        self.events[way] += 1
        if way == "SIGTERM when idle":
            slot["order"] = PAUSE
            wait_until(lambda: slot["started"] == slot["finished"], "a pause")
        elif way == "SIGKILL":
            self.least[number] = self.runs_on_disk(number)
        elif way == "SIGKILL after a refresh":
            wait_until(lambda: self.runs_on_disk(number) >= finished, "a refresh")
            self.least[number] = finished

        if way.startswith("SIG"):
            status = signal.Signals[way.split()[0]]
            os.kill(pid, status)
        else:
            status = 0
            slot["order"] = EXIT if way == "exit" else EXIT_AT_ONCE
        wait_until(lambda: wait_status(pid) is not None, f"the end of {pid} by {way}")
        assert wait_status(pid) == status, (way, wait_status(pid))
        self.alive.remove(number)

    def audit(self):
        """Returns how many runs are on the disk."""
        on_disk = Counter()
        for path in final_dumps():
            dump = quantscope.read_dump(path)
            counts = {tensor.histogram.count for tensor in dump.tensors}
            assert counts == {dump.runs * VALUES}, f"{path} holds part of a run"
            if dump.runs:
                assert dump["x"].min == dump["x"].max, f"{path} mixes processes"
                assert dump["x"].min not in on_disk, f"{path} repeats a process"
                on_disk[int(dump["x"].min)] = dump.runs
        for number, slot in enumerate(self.ledger):
            # A process may end after a run, before it has noted that the run is finished.
            least = self.least.get(number, slot["finished"])
            assert least <= on_disk[number] <= slot["started"], (number, on_disk[number], slot)
        self.audit_periods()
        subprocess.run(["quantscope", "merge", *final_dumps(), "--output=sum.json"], check=True)
        assert quantscope.read_dump("sum.json").runs == sum(on_disk.values())
        return sum(on_disk.values())

    def audit_periods(self):
        owners = {}
        for path in Path().glob("x*.json"):
            if (dump := quantscope.read_dump(path)).runs:
                owner = owners.setdefault(PERIOD.sub(".json", path.name), dump["x"].min)
                assert owner == dump["x"].min, f"the set of {path} mixes processes"


def wait_status(pid):
    """Of a process that has ended and that nobody has reaped, whoever its parent is."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    state, threads, status = fields[0], int(fields[17]), int(fields[49])
    return status if state == "Z" and threads == 1 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--processes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    os.chdir(arguments.folder)
    driver = Driver(arguments.processes, arguments.seed)
    driver.run()
    saved = driver.audit()
    killed = driver.ledger[list(driver.least)]
    print(dict(sorted(driver.events.items())))
    print(
        f"{driver.ledger['finished'].sum()} runs finished, {killed['finished'].sum()} of them",
        end="",
    )
    print(f" in processes that got SIGKILL; {saved} are on the disk")


if __name__ == "__main__":
    main()
