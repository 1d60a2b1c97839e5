"""Fixtures for running the command and the embedded example."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "fashion"


class Command:
    """`quantscope`, run in the test's own folder."""

    def __init__(self, folder):
        self.folder = folder
        self.nets = [f"--{net}={EXAMPLE / net}.pb" for net in ("init_net", "predict_net")]

    def run(self, *arguments, **options):
        words = ["quantscope", *map(str, arguments)]
        return subprocess.run(words, cwd=self.folder, capture_output=True, text=True, **options)

    def __call__(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def error(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 1, result.stderr
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    def gather(self, data, *flags):
        """The bytes of the example's histograms.json."""
        self("calibrate", *self.nets, f"--data={data}", "--output_dir=out", "--noint8", *flags)
        return (self.folder / "out" / "histograms.json").read_bytes()


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)


@pytest.fixture(scope="session")
def example():
    return EXAMPLE


@pytest.fixture(scope="session")
def images():
    return np.load(EXAMPLE / "calibration.npz")["image"][:24]
