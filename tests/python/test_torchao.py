"""A real PT2E prepare and convert. It needs a newer PyTorch than Caffe2's."""

import pytest
import torch

pt2e = pytest.importorskip("torchao.quantization.pt2e")

import quantscope.torch  # noqa: E402
import quantscope.torchao  # noqa: E402
from torchao.quantization.pt2e import quantize_pt2e, quantizer  # noqa: E402


class LinearQuantizer(quantizer.Quantizer):
    """Rounds the input and the result of each linear layer."""

    def __init__(self, observer):
        super().__init__()
        self.spec = quantizer.QuantizationSpec(
            torch.int8, observer, -128, 127, torch.per_tensor_affine
        )

    def annotate(self, model):
        for node in model.graph.find_nodes(
            op="call_function", target=torch.ops.aten.linear.default
        ):
            node.meta["quantization_annotation"] = quantizer.QuantizationAnnotation(
                {node.args[0]: self.spec}, self.spec, _annotated=True
            )
        return model

    def validate(self, model):
        pass


def quantized(observer):
    """The prepared model's statistics, its number of roundings, and its relative error."""
    torch.manual_seed(0)
    x = torch.randn(512, 32)
    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.Linear(64, 8))
    expected = model(x).detach()
    exported = torch.export.export(model, (x,)).module()
    prepared = quantize_pt2e.prepare_pt2e(exported, LinearQuantizer(observer))
    prepared(x)
    dump = None if observer is pt2e.HistogramObserver else quantscope.torchao.snapshot(prepared)
    converted = quantize_pt2e.convert_pt2e(prepared)
    roundings = sum(".quantize_per_tensor" in str(node.target) for node in converted.graph.nodes)
    return dump, roundings, float((converted(x) - expected).detach().norm() / expected.norm())


@pytest.mark.parametrize(
    "observer",
    [
        quantscope.torchao.HistogramObserver,
        quantscope.torchao.HistogramObserver.with_args(eps=2**-12),
        quantscope.torch.HistogramObserver,
    ],
)
def test_converts_as_torchao_does_with_no_more_error(observer):
    dump, roundings, error = quantized(observer)
    _, their_roundings, their_error = quantized(pt2e.HistogramObserver)
    assert roundings == their_roundings == len(dump.tensors) == 4
    assert dump.tensors[0].histogram.count == 512 * 32
    assert 0 < error <= 1.02 * their_error


@pytest.mark.parametrize(
    "arguments",
    [
        {"dtype": torch.float8_e4m3fn},
        {"dtype": torch.float8_e5m2},
        {"dtype": torch.quint8, "qscheme": torch.per_tensor_symmetric, "reduce_range": True},
        {"qscheme": torch.per_channel_symmetric},
    ],
)
def test_unsupported_settings_are_refused_at_once(arguments):
    with pytest.raises(NotImplementedError):
        quantscope.torchao.HistogramObserver(**arguments)
