"""No run is counted twice, and no shard goes missing in silence."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import quantscope
from caffe2.python import core, workspace


@pytest.fixture
def calibrate(command, tmp_path):
    """Runs on eight batches, and gives the finished process."""
    net = core.Net("net")
    net.Negative("x", "y")
    (tmp_path / "net.pb").write_bytes(net.Proto().SerializeToString())
    (tmp_path / "init.pb").touch()
    np.save(tmp_path / "x.npy", np.arange(16, dtype=np.float32).reshape(8, 2))
    usual = ["--init_net=init.pb", "--predict_net=net.pb", "--data=x.npy", "--batch_size=1"]

    def run(*flags, **variables):
        words = ["calibrate", *usual, "--noint8", "--output_dir=.", *flags]
        return command.run(*words, env={**os.environ, **variables})

    return run


def test_a_final_dump_overlaps_its_periods_and_a_sum_its_terms(command, tmp_path):
    net = core.Net("periodic")
    net.Negative("x", "y")
    workspace.FeedBlob("x", np.float32([1, 2]))
    with quantscope.observe(net, tmp_path / "x.json", dump_freq=10):
        for _ in range(20):
            workspace.RunNetOnce(net)
    message = command.error("merge", "x_1.json", "x_2.json", "x.json", "--output=sum.json")
    assert "x.json overlaps x_1.json: both hold runs 0 to 9 of observation" in message
    assert not (tmp_path / "sum.json").exists()

    command("merge", "x_2.json", "x_1.json", "--output=sum.json")
    assert (tmp_path / "sum.json").read_bytes() == (tmp_path / "x.json").read_bytes()
    assert "runs 10 to 19" in command.error("merge", "sum.json", "x_2.json", "--output=sum.json")
    with pytest.raises(quantscope.Error, match="both hold runs 10 to 19"):
        quantscope.read_dump(tmp_path / "x.json") + quantscope.read_dump(tmp_path / "x_2.json")


def test_shards_that_overlap_or_are_missing(calibrate, command, tmp_path):
    for shard in ("0/4", "1/4", "3/4", "1/2"):
        assert calibrate(f"--shard={shard}").stderr == ""
    quarters = sorted(tmp_path.glob("*-of-4.json"))
    shutil.copy(quarters[1], tmp_path / "copy.json")
    merge = ["merge", *quarters, "--output=merged.json"]
    assert "1-of-4.json: both hold shard 1 of 4" in command.error(*merge, "copy.json")
    assert "split in two ways" in command.error(*merge, "histograms-1-of-2.json")

    assert "merged.json is missing shard 2 of 4" in command.run(*merge).stderr
    assert "merged.json is missing shard 2 of 4" in calibrate("--histograms=merged.json").stderr
    assert quantscope.read_dump(tmp_path / "merged.json").missing_shards == "shard 2 of 4"


def test_text_dumps_merge_with_a_word_of_caution(command, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).write_text("0 Relu 0 y 0 1 2 3 4\n")
    assert "cannot be ruled out" in command.run("merge", "a", "b", "--output=sum").stderr
    assert quantscope.read_dump(tmp_path / "sum")["y"].count == 14


SBATCH = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "not under srun"),
        ({"SLURM_STEP_ID": "4294967290"}, "not under srun"),  # The shell of salloc.
        ({"SLURM_STEP_ID": "0", "SLURM_PROCID": "2"}, "histograms-2-of-4.json"),
        ({"PMI_RANK": "1", "PMI_SIZE": "3"}, "histograms-1-of-3.json"),
        ({"SLURM_STEP_ID": "0", "RANK": "5", "WORLD_SIZE": "8"}, "histograms-5-of-8.json"),
    ],
)
def test_the_rank_inside_a_slurm_job(calibrate, variables, expected):
    result = calibrate("--shard=auto", **{**SBATCH, **variables})
    assert expected in result.stdout + result.stderr
    assert (result.returncode == 0) == expected.endswith(".json")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_output_to_a_redirected_descriptor_is_appended(tmp_path, name):
    line = "0 Relu 0 y 0 1\n"
    (tmp_path / "dump").write_text(line)
    script = f"echo before > log; quantscope merge dump --output={name} >> log; echo after >> log"
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text() == f"before\n{line}after\n"
