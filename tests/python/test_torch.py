"""Runs beside Caffe2's PyTorch 1.10 and, in CI, beside a current one."""

import copy
import io
import pickle
import subprocess

import pytest
import quantscope
import torch
from quantscope.torch import HistogramObserver, snapshot
from torch import quantization
from torch.quantization import quantize_fx

OLD_TORCH = torch.__version__.startswith("1.")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def squared_error(observer, x):
    observer(x)
    scale, zero_point = observer.calculate_qparams()
    limits = observer.quant_min, observer.quant_max
    rounded = torch.fake_quantize_per_tensor_affine(x, float(scale), int(zero_point), *limits)
    return float((rounded - x).square().mean()), int(zero_point)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"reduce_range": True},
        {"dtype": torch.qint8},
        {"qscheme": torch.per_tensor_symmetric},
        {"dtype": torch.qint8, "qscheme": torch.per_tensor_symmetric},
        {"quant_min": 0, "quant_max": 15},
    ],
)
@pytest.mark.parametrize("low", [0, -10])
def test_follows_the_conventions_of_pytorch_with_no_more_error(arguments, low):
    if OLD_TORCH and "quant_min" in arguments:
        pytest.skip("this PyTorch's observer takes no range")
    x = (torch.randn(100_000) + 0.5).clamp(min=low)
    ours, our_zero = squared_error(HistogramObserver.with_args(**arguments)(), x)
    theirs, their_zero = squared_error(quantization.HistogramObserver(**arguments), x)
    assert ours <= 1.002 * theirs
    if "qscheme" in arguments or low == 0:
        assert our_zero == their_zero


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int64])
def test_reads_any_type_and_layout(dtype):
    x = (100 * torch.randn(4, 5, 60)).to(dtype).permute(2, 0, 1)[::2]
    x.requires_grad = x.is_floating_point()
    observer, expected = HistogramObserver(), quantscope.Histogram()
    assert observer(x) is x
    observer(torch.empty(0))
    expected.add(x.detach().double().numpy())
    assert observer.histogram == expected
    assert observer.max_val == x.max().float()


def test_state_survives_every_way_of_copying():
    observer = HistogramObserver(method="kl")
    observer(torch.randn(1000))
    file = io.BytesIO()
    torch.save(observer.state_dict(), file)
    loaded = HistogramObserver(method="kl")
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for twin in (loaded, copy.deepcopy(observer), pickle.loads(pickle.dumps(observer))):
        assert twin.histogram == observer.histogram
        assert twin.calculate_qparams() == observer.calculate_qparams()
        twin(torch.ones(1))
        assert observer.histogram.count == 1000


def test_empty_and_bad_arguments():
    with pytest.warns(UserWarning, match="must run observer"):
        assert HistogramObserver().calculate_qparams() == (1, 0)
    with pytest.raises(ValueError, match="min_max"):
        HistogramObserver(method="best")
    with pytest.raises(NotImplementedError):
        HistogramObserver(qscheme=torch.per_channel_affine)
    with pytest.raises(NotImplementedError, match="reduce_range"):
        HistogramObserver(qscheme=torch.per_tensor_symmetric, reduce_range=True)
    with pytest.raises(NotImplementedError, match="integer levels"):
        HistogramObserver(dtype=torch.float16 if OLD_TORCH else torch.float8_e4m3fn)


@pytest.mark.parametrize("mode", ["eager", "fx"])
def test_converts_a_model_and_reports(mode, tmp_path):
    x = torch.randn(8, 3, 10, 10)
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(512, 9)
    model = torch.nn.Sequential(*layers).eval()
    expected = model(x)
    qconfig = quantization.QConfig(
        HistogramObserver.with_args(reduce_range=True), quantization.default_weight_observer
    )
    if mode == "eager":
        model = quantization.QuantWrapper(model)
        model.qconfig = qconfig
        prepared, convert = quantization.prepare(model), quantization.convert
    else:
        examples = [] if OLD_TORCH else [(x,)]
        prepared = quantize_fx.prepare_fx(model, {"": qconfig}, *examples)
        convert = quantize_fx.convert_fx
    prepared(x)

    snapshot(prepared).write(tmp_path / "dump.json")
    command = ["quantscope", "report", tmp_path / "dump.json", f"--output={tmp_path}/page.html"]
    subprocess.run(command, check=True)
    assert "activation_post_process" in (tmp_path / "page.html").read_text()

    noise = (convert(prepared)(x) - expected).square().sum()
    assert 0 < noise < 0.01 * expected.square().sum()
