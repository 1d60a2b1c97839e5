import gzip
import os
import pty
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import quantscope
import torch
from caffe2.proto import caffe2_pb2
from caffe2.python import core, workspace

FILES = [
    "histograms.json",
    "histograms.txt",
    "int8_init_net.pb",
    "int8_params.json",
    "int8_predict_net.pb",
    "qparams.txt",
    "report.html",
]

# A child's peak starts at its parent's, so the parent must be small.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@pytest.fixture(autouse=True)
def data(images, tmp_path):
    np.savez(tmp_path / "data.npz", image=images)


def read_net(path):
    return caffe2_pb2.NetDef.FromString(path.read_bytes())


def write_nets(folder, *ops):
    (folder / "init.pb").write_bytes(b"")
    (folder / "net.pbtxt").write_text(str(caffe2_pb2.NetDef(op=ops)))
    return ["--init_net=init.pb", "--predict_net=net.pbtxt", "--output_dir=out", "--noint8"]


def test_the_command_python_and_a_saved_dump_all_give_the_same_files(
    command, example, images, tmp_path
):
    calibrate = ["calibrate", *command.nets, "--data=data.npz", "--batch_size=8"]
    assert "Output SQNR" in command(*calibrate, "--output_dir=a/b")
    command(*calibrate, "--output_dir=again", "--histograms=a/b/histograms.json")
    reused = np.empty_like(images[:8])

    def batches():
        for batch in np.split(images, 3):
            reused[:] = batch
            yield reused

    nets = example / "init_net.pb", read_net(example / "predict_net.pb")
    result = quantscope.calibrate(*nets, batches(), tmp_path / "python")
    assert result.sqnr_db > 25
    assert result.predict_net == read_net(tmp_path / "python" / "int8_predict_net.pb")
    assert sorted(file.name for file in (tmp_path / "a/b").iterdir()) == FILES
    for name in FILES[:-1]:
        assert len({(tmp_path / d / name).read_bytes() for d in ("a/b", "again", "python")}) == 1
    assert command("qparams", "a/b/histograms.json") == (tmp_path / "a/b/qparams.txt").read_text()


def test_python_says_what_is_wrong_with_its_arguments(example, images):
    nets = example / "init_net.pb", example / "predict_net.pb"
    assert quantscope.calibrate(*nets, {"image": images}, int8=False).histograms.runs == 1
    with pytest.raises(TypeError, match="leave labels out"):
        quantscope.calibrate(*nets, [(images, np.zeros(len(images)))])
    with pytest.raises(quantscope.Error, match="swapped"):
        quantscope.calibrate(*nets[::-1], [images])
    with pytest.raises(quantscope.Error, match="no samples"):
        quantscope.calibrate(*nets, [images[:0]])


@pytest.mark.parametrize("fault", [np.nan, np.inf, -3e38])
def test_one_bad_pixel_does_not_spoil_the_int8_net(example, images, fault):
    spoilt = images.copy()
    spoilt[3, 4, 5] = fault
    result = quantscope.calibrate(example / "init_net.pb", example / "predict_net.pb", [spoilt])
    outputs = []
    for init_net, net in (
        (read_net(example / "init_net.pb"), read_net(example / "predict_net.pb")),
        (result.init_net, result.predict_net),
    ):
        workspace.ResetWorkspace()
        workspace.RunNetOnce(init_net)
        workspace.FeedBlob("image", images)
        workspace.RunNetOnce(net)
        outputs.append(workspace.FetchBlob("logits"))
    assert np.square(outputs[1] - outputs[0]).sum() < 1e-3 * np.square(outputs[0]).sum()


def test_histograms_are_those_of_the_nets_own_outputs(command, example, images, tmp_path):
    command.gather("data.npz", "--batch_size=7")
    torch.set_num_threads(1)  # BLAS rounds differently on more.
    workspace.ResetWorkspace()
    workspace.RunNetOnce(read_net(example / "init_net.pb"))
    expected = {"image": quantscope.Histogram(), "logits": quantscope.Histogram()}
    for start in range(0, len(images), 7):
        workspace.FeedBlob("image", images[start : start + 7])
        workspace.RunNetOnce(read_net(example / "predict_net.pb"))
        for blob, histogram in expected.items():
            histogram.add(workspace.FetchBlob(blob))
    dump = quantscope.read_dump(tmp_path / "out" / "histograms.json")
    assert dump.runs == 4
    assert {blob: dump[blob] for blob in expected} == expected


def test_the_number_of_cores_changes_no_byte(command, images, tmp_path, monkeypatch):
    np.save(tmp_path / "many.npy", np.concatenate([images * gain for gain in range(1, 14)]))
    dumps = set()
    for threads in "123":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        dumps.add(command.gather("many.npy"))
    assert len(dumps) == 1


def test_dropout_is_off_and_the_dump_still_fits_its_net(images, tmp_path):
    dropout = core.CreateOperator("Dropout", "x", ["y", "mask"], is_test=0)
    nets = b"", caffe2_pb2.NetDef(op=[dropout], external_output=["y"])
    dump = quantscope.calibrate(*nets, [images], tmp_path).histograms
    assert dump["y"] == dump["x"]
    quantscope.calibrate(*nets, [images], histograms=tmp_path / "histograms.json")


def test_samples_as_people_save_them(command, images, tmp_path):
    np.savez_compressed(tmp_path / "packed.npz", image=images)
    np.savez(tmp_path / "unnamed.npz", images)
    np.save(tmp_path / "image.npy", images)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(images))
    np.save(tmp_path / "big.npy", images.astype(">f4"))
    (tmp_path / "parts").mkdir()
    np.save(tmp_path / "parts" / "0.npy", images[:8])
    np.savez(tmp_path / "parts" / "1.npz", image=images[8:])
    expected = command.gather("data.npz", "--batch_size=8")
    files = ["packed.npz", "unnamed.npz", "image.npy", "fortran.npy", "big.npy"]
    for data in [*files, "parts", "parts/1.npz,parts/0.npy"]:
        assert command.gather(data, "--batch_size=8") == expected, data


def test_labels_are_left_out_and_float64_is_converted(command, example, images, tmp_path):
    labels = np.arange(len(images)) % 10
    np.savez(tmp_path / "labelled.npz", image=images, label=labels, classes=np.arange(10))
    np.save(tmp_path / "double.npy", images.astype(np.float64))
    for folder, samples, others in (("a", "image", "labels"), ("b", "photos", "answers")):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / samples, images)
        np.save(tmp_path / folder / others, labels)
    expected = command.gather("data.npz")
    for data in ("labelled.npz", "double.npy", "a", "b"):
        assert command.gather(data) == expected, data
    flags = "calibrate", *command.nets, "--output_dir=out", "--noint8"
    assert (
        "no input of the net: classes, label" in command.run(*flags, "--data=labelled.npz").stderr
    )
    assert "b/answers.npy" in command.run(*flags, "--data=b").stderr

    nets = example / "init_net.pb", example / "predict_net.pb"
    batch = {"image": images.astype(np.float64), "label": labels, "file": ["a.jpg"]}
    quantscope.calibrate(*nets, batch, tmp_path / "python", int8=False)
    assert (tmp_path / "python" / "histograms.json").read_bytes() == expected


def test_a_net_that_takes_float64_or_bytes_gets_them_as_they_are(command, tmp_path):
    flags = write_nets(tmp_path, core.CreateOperator("Cast", "x", "y", to=core.DataType.FLOAT))
    for values in (np.float64([0.1, 1]), np.uint8([3, 200])):
        np.save(tmp_path / "x.npy", values)
        command("calibrate", *flags, "--data=x.npy")
        assert quantscope.read_dump(tmp_path / "out" / "histograms.json")["x"].min == values[0]


def test_swapped_nets_are_named(command, example):
    nets = f"--init_net={example}/predict_net.pb", f"--predict_net={example}/init_net.pb"
    assert "swapped" in command.error("calibrate", *nets, "--data=data.npz", "--output_dir=out")


def test_test_data_gives_the_figures_and_leaves_the_net_alone(command, example, images, tmp_path):
    nets = example / "init_net.pb", example / "predict_net.pb"
    others = np.load(example / "evaluation.npz")["image"][:200]
    result = quantscope.calibrate(*nets, [images], test_data=iter(np.split(others, 4)))
    assert result.init_net == quantscope.calibrate(*nets, [images]).init_net
    outputs = []
    for init_net, net in (map(read_net, nets), (result.init_net, result.predict_net)):
        workspace.ResetWorkspace()
        workspace.RunNetOnce(init_net)
        workspace.FeedBlob("image", others)
        workspace.RunNetOnce(net)
        outputs.append(workspace.FetchBlob("logits"))
    ratio = np.linalg.norm(outputs[0]) / np.linalg.norm(outputs[1] - outputs[0])
    assert result.sqnr_db == pytest.approx(20 * np.log10(ratio), abs=0.01)
    assert result.top1_agreement == np.mean(outputs[0].argmax(1) == outputs[1].argmax(1))

    np.save(tmp_path / "others.npy", others)
    calibrate = "calibrate", *command.nets, "--data=data.npz", "--output_dir=out"
    assert "on 200 test samples" in command(*calibrate, "--test_data=others.npy")
    flattering = command(*calibrate, "--test_data=data.npz")
    assert "24 test samples were left out" in flattering
    assert "held-out samples" in flattering


def test_the_summary_says_why_few_layers_are_int8(command):
    calibrate = "calibrate", *command.nets, "--data=data.npz", "--output_dir=out"
    assert "computes in float: excluded by the user" in command(*calibrate, "--float_layers=*")


def test_several_inputs_and_a_built_in_batch_of_one(command, tmp_path):
    add = core.CreateOperator("Add", ["a", "b"], "sum")
    reshape = core.CreateOperator("Reshape", "sum", ["row", "old"], shape=[1, 2])
    flags = write_nets(tmp_path, add, reshape)
    np.save(tmp_path / "a.npy", np.arange(6, dtype=np.int32).reshape(3, 2))
    np.save(tmp_path / "b.npy", np.full((3, 2), 10, np.int32))
    command("calibrate", *flags, "--data=b.npy,a.npy")
    row = quantscope.read_dump(tmp_path / "out" / "histograms.json")["row"]
    assert (row.count, row.min, row.max) == (6, 10, 15)
    assert "input 'b'" in command.error("calibrate", *flags, "--data=a.npy")
    np.save(tmp_path / "b.npy", np.zeros((2, 2), np.int32))
    assert "b.npy has 2 samples" in command.error("calibrate", *flags, "--data=a.npy,b.npy")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--data=missing.npz", "cannot read missing.npz"),
        ("--data=misnamed.npz", "no input 'images'; it needs image"),
        ("--data=narrow.npy", "shape [1, 20, 28, 1]"),
        ("--data=pixels.npy", "Pixels can be scaled in many ways"),
        ("--test_data=narrow.npy", "does not take the test data"),
        ("--predict_net=model.onnx", "model.onnx is an ONNX model"),
        ("--histograms=other.json.gz", "compressed with gzip"),
        ("--data=words.npy", "words.npy: its type"),
        ("--data=cut.npy", "claims 24 samples and holds 3"),
        ("--data=damaged.npz", "damaged.npz, array 'image'"),
        ("--predict_net=data.npz", "data.npz: not a Caffe2 NetDef"),
        ("--predict_net=net.pbtxt", "(Teleport -> y) of the predict net is of a type"),
        ("--output_dir=data.npz", "cannot create data.npz"),
        ("--histograms=other.json", "other.json: a dump of another net"),
        ("--batch_size=0", "allowed are 1 or more"),
        ("--method=best", "allowed are min_max"),
        ("--shard=2/2", "I from 0 to N-1"),
        ("--ranges=image=1", "BLOB=MIN:MAX"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, images, tmp_path, flag, message):
    np.save(tmp_path / "pixels.npy", (255 * images).astype(np.uint8))
    onnx.save(onnx.helper.make_model(onnx.GraphProto(name="g")), tmp_path / "model.onnx")
    (tmp_path / "other.json.gz").write_bytes(gzip.compress(b"{}"))
    np.savez(tmp_path / "misnamed.npz", images=images, label=np.zeros(len(images)))
    np.save(tmp_path / "narrow.npy", images[:, :20])
    np.save(tmp_path / "double.npy", images.astype(np.float64))
    np.save(tmp_path / "words.npy", np.array(["a"]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "double.npy").read_bytes()[:20000])
    damaged = bytearray((tmp_path / "data.npz").read_bytes())
    damaged[5000] ^= 1
    (tmp_path / "damaged.npz").write_bytes(damaged)
    write_nets(tmp_path, caffe2_pb2.OperatorDef(type="Teleport", input=["image"], output=["y"]))
    quantscope.Dump({"y": quantscope.Histogram()}).write(tmp_path / "other.json")

    usual = ["calibrate", *command.nets, "--data=data.npz", "--output_dir=out"]
    assert message in command.error(*usual, flag)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("name", ["calibrate", "qparams", "merge", "report", "drift"])
def test_help_lists_only_our_flags(command, name):
    text = command(name, "--help")
    assert text.startswith(f"Usage: quantscope {name}")
    assert not any(word in text for word in ("logtostderr", "flagfile", "caffe2_"))


def test_shards_merge_into_the_bytes_of_one_run(command, tmp_path):
    whole = command.gather("data.npz", "--batch_size=5")
    calibrate = ["calibrate", *command.nets, "--data=data.npz", "--batch_size=5"]
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3", "quantscope"]
    subprocess.run(
        [*launcher, *calibrate, "--shard=auto", "--output_dir=mpi"], cwd=tmp_path, check=True
    )
    for rank in range(6):  # One more than there are batches.
        slurm = {**os.environ, "SLURM_PROCID": str(rank), "SLURM_NTASKS": "6"}
        command(*calibrate, "--shard=auto", "--output_dir=slurm", env=slurm)
    for folder, count in (("mpi", 3), ("slurm", 6)):
        shards = sorted((tmp_path / folder).glob("histograms*.json"))
        assert len(shards) == count
        for order in (shards, shards[::-1]):
            command("merge", *order, "--output=merged.json")
            assert (tmp_path / "merged.json").read_bytes() == whole


def test_a_terminal_gets_a_progress_bar(command, tmp_path):
    words = ["calibrate", *command.nets, "--data=data.npz", "--output_dir=out", "--noint8"]
    ours, theirs = pty.openpty()
    subprocess.run(["quantscope", *words], cwd=tmp_path, stderr=theirs, check=True)
    assert b"24/24 samples" in os.read(ours, 1 << 16)
    assert command.run(*words).stderr == ""


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_the_samples(tmp_path):
    flags = write_nets(tmp_path, core.CreateOperator("Relu", "x", "y"))
    peaks = []
    for samples in (1000, 10000):
        np.savez_compressed(tmp_path / "x.npz", x=np.broadcast_to(np.float32(1), (samples, 4096)))
        words = [
            sys.executable,
            "-c",
            PEAK_MEMORY,
            "quantscope",
            "calibrate",
            *flags,
            "--data=x.npz",
        ]
        peaks.append(int(subprocess.check_output(words, cwd=tmp_path).split()[-1]))
    assert peaks[1] - peaks[0] < 16 * 1024  # KB; the larger file holds 160 MB.


def test_a_folder_never_mixes_the_results_of_two_runs(command, tmp_path):
    calibrate = ["calibrate", *command.nets, "--data=data.npz", "--output_dir=out"]

    def files():
        return {file.name for file in (tmp_path / "out").iterdir()}

    histograms = {"histograms.json", "histograms.txt", "qparams.txt"}
    command(*calibrate)
    command(*calibrate, "--target=onnx")
    assert files() == {*histograms, "float.onnx", "int8.onnx", "int8_params.json", "report.html"}
    command(*calibrate, "--noint8")
    assert files() == {*histograms, "report.html"}
    command(*calibrate)
    assert "broken" in command.error(*calibrate, "--ranges=conv2=0:1e6")
    assert files() == histograms

    exact = (tmp_path / "out" / "histograms.json").read_bytes()
    command(*calibrate, "--histograms=out/histograms.txt")
    assert (tmp_path / "out" / "histograms.json").read_bytes() == exact


def test_a_caffe2_net_goes_to_onnx_runtime(command, example, images, tmp_path):
    calibrate = ["calibrate", *command.nets, "--data=data.npz", "--batch_size=8"]
    command(*calibrate, "--target=onnx", "--output_dir=onnx")
    dump = (tmp_path / "onnx" / "histograms.json").read_bytes()
    assert dump == command.gather("data.npz", "--batch_size=8")
    command(*calibrate, "--target=onnx", "--output_dir=again", "--histograms=out/histograms.json")

    workspace.ResetWorkspace()
    workspace.RunNetOnce(read_net(example / "init_net.pb"))
    workspace.FeedBlob("image", images)
    workspace.RunNetOnce(read_net(example / "predict_net.pb"))
    expected = workspace.FetchBlob("logits")
    for file, most in (("onnx/float", 1e-5), ("onnx/int8", 0.02), ("again/int8", 0.02)):
        session = onnxruntime.InferenceSession(str(tmp_path / f"{file}.onnx"))
        error = session.run(None, {"image": images})[0] - expected
        assert np.linalg.norm(error) < most * np.linalg.norm(expected)


def test_one_error_lists_what_cannot_go_to_onnx(command, tmp_path):
    ops = core.CreateOperator("Cbrt", "image", "a"), core.CreateOperator("Logit", "a", "b")
    message = command.error(
        "calibrate", *write_nets(tmp_path, *ops), "--data=data.npz", "--target=onnx"
    )
    assert "Cbrt" in message
    assert "Logit" in message
