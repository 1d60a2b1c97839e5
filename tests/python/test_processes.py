"""What reaches the disk when processes restart, overlap, fork, get signals or run out of memory."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import quantscope

LIBRARY = Path(quantscope.__file__).parent / "lib" / "libquantscope.so"

PRELUDE = """
import multiprocessing, os, signal, sys, threading
import numpy as np
from caffe2.python import core, workspace
init = core.Net("init")
init.GivenTensorFill([], "x", shape=[2], values=[-1.0, 2.0])
workspace.RunNetOnce(init)
net = core.Net("net")
net.Relu(net.Negative("x", "y"), "z")
workspace.CreateNet(net)

def run(times):
    workspace.RunNet(net, times)

def report_and_wait():
    print(flush=True)
    sys.stdin.read()
"""


class Programs:
    """Starts programs whose net is observed to x.json, by the preload or from Python."""

    def __init__(self, folder, preloaded):
        self.folder = folder
        self.preloaded = preloaded
        self.started = []

    def start(self, code, before="", **options):
        environment = dict(os.environ)
        if self.preloaded:
            environment["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {LIBRARY}"
            for name, value in {"dump": "x.json", **options}.items():
                environment[f"QUANTSCOPE_{name.upper()}"] = str(value)
        else:
            before += f"\nimport quantscope; quantscope.observe(net, 'x.json', **{options})"
        words = [sys.executable, "-c", f"{PRELUDE}\n{before}\n{code}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.started.append(subprocess.Popen(words, cwd=self.folder, env=environment, **pipes))
        return self.started[-1]

    def start_and_hold(self, code, **options):
        process = self.start(f"{code}\nreport_and_wait()", **options)
        assert process.stdout.readline() == b"\n"
        return process

    def finish(self, process):
        process.communicate(timeout=120)
        assert process.returncode == 0

    def run(self, code, **options):
        self.finish(self.start(code, **options))

    def runs(self, pattern="x*.json"):
        """Of each file of the main net, in the order of their names."""
        dumps = [quantscope.read_dump(path) for path in sorted(self.folder.glob(pattern))]
        return [dump.runs for dump in dumps if dump.net_name == "net"]


@pytest.fixture(params=["python", "preloaded"])
def programs(request, tmp_path):
    programs = Programs(tmp_path, request.param == "preloaded")
    yield programs
    for process in programs.started:
        process.kill()
        process.wait()


def test_a_process_that_never_runs_the_net_leaves_the_name_alone(programs):
    programs.run("run(500)")
    programs.run("")
    assert programs.runs("x.json") == [500]


def test_each_life_keeps_its_own_set_of_files(programs):
    programs.run("run(50)", dump_freq=10)
    programs.run("run(20)", dump_freq=10)
    assert programs.runs("x.earlier-*") == [50, 10, 10, 10, 10, 10]
    assert (programs.runs("x.json"), programs.runs("x_*")) == ([20], [10, 10])
    assert not list(programs.folder.glob(".*"))


def test_two_live_processes_and_the_name_passes_to_the_one_that_stays(programs):
    def wait_for(pattern, runs):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with contextlib.suppress(quantscope.Error):  # The init net's file is being renamed.
                if programs.runs(pattern) == runs:
                    return
            time.sleep(0.01)
        pytest.fail(f"{pattern} never held {runs}")

    first = programs.start_and_hold("run(50)", refresh_seconds=0.01)
    wait_for("x.json", [50])
    second = programs.start_and_hold("run(20)", refresh_seconds=0.01)
    wait_for("x.also-*", [20])
    first.kill()
    first.wait()
    programs.finish(second)
    assert (programs.runs("x.json"), programs.runs()) == ([20], [50, 20])


def test_sigterm_writes_and_then_ends_the_process(programs):
    process = programs.start_and_hold("run(1000)")
    process.terminate()
    process.terminate()  # As from a supervisor that signals both the process and its group.
    assert process.wait(timeout=120) == -signal.SIGTERM
    assert programs.runs() == [1000]


@pytest.mark.parametrize("leave", ["sys.exit", "os._exit"])
def test_a_programs_own_handler_stays(programs, leave):
    handler = f"signal.signal(signal.SIGTERM, lambda *_: (run(1), {leave}(7)))"
    process = programs.start_and_hold("run(10)", before=handler)
    process.terminate()
    assert process.wait(timeout=120) == 7
    assert programs.runs() == [11]


@pytest.mark.unsanitized
def test_a_c_handler_may_exit_at_once(tmp_path):
    programs = Programs(tmp_path, preloaded=True)
    handler = "import ctypes; c = ctypes.CDLL(None); c.signal(signal.SIGUSR1, c._exit)"
    process = programs.start_and_hold("run(10)", before=handler)
    process.send_signal(signal.SIGUSR1)
    assert process.wait(timeout=120) == signal.SIGUSR1  # The handler's argument.
    assert programs.runs() == [10]


@pytest.mark.parametrize("ending", ["pool.close()", "pool.terminate()"])
def test_the_workers_of_a_pool_add_up(programs, ending):
    programs.run(
        f"run(1); pool = multiprocessing.Pool(3); pool.map(run, [1] * 100); {ending}; pool.join()"
    )
    assert (programs.runs("x.json"), sum(programs.runs())) == ([1], 101)


@pytest.mark.unsanitized  # The sanitizer's own allocator does not survive such forks.
def test_forking_while_periods_are_written_and_another_thread_runs(programs):
    code = """
busy = core.Net("busy")
busy.Abs("x", "other")
workspace.CreateNet(busy)
server = threading.Thread(target=workspace.RunNet, args=(busy, 300))
server.start()
for _ in range(20):
    run(10)
    if os.fork() == 0:
        run(3)
        os._exit(0)
    assert os.wait()[1] == 0
server.join()
"""
    programs.run(code, dump_freq=10)
    assert (programs.runs("x.json"), programs.runs("x.fork*")) == ([200], [3] * 20)


def test_an_observation_without_a_file_starts_no_thread_and_handles_no_signal():
    code = """
import quantscope
def footprint():
    return [line for line in open("/proc/self/status") if line.startswith(("Threads", "SigCgt"))]
run(1)
before = footprint()
with quantscope.observe(net):
    run(1)
    assert footprint() == before
"""
    subprocess.run([sys.executable, "-c", PRELUDE + code], check=True)


@pytest.mark.unsanitized
def test_running_out_of_memory_is_an_error_and_the_host_lives(tmp_path):
    code = """
import resource, pytest, quantscope
x = np.random.default_rng(0).standard_normal((16, 60_000), np.float32)
workspace.FeedBlob("x", x)
run(1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (768 << 20),) * 2)
seen = quantscope.observe(net, "x.json", channel_axis=1, include="x")
run(3)
with pytest.raises(quantscope.Error, match="out of memory"):
    seen.detach()
run(1)
assert quantscope.read_dump("x.json")["x"].count == 3 * x.size
"""
    subprocess.run([sys.executable, "-c", PRELUDE + code], cwd=tmp_path, check=True)


@pytest.mark.unsanitized
def test_a_short_soak(tmp_path):
    soak = Path(__file__).with_name("soak.py")
    subprocess.run([sys.executable, soak, tmp_path / "soak", "--processes=40"], check=True)
