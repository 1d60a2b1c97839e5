"""What an observer adds to the FX calibration of ResNet-18, and the output error that results.

    torch_resnet.py [FOLDER_OF_PHOTOS]

Runs in the peers' Python with quantscope installed. Without photos it uses noise.
"""

import copy
import sys
import time
import warnings
from pathlib import Path

import timm
import torch
from PIL import Image
from quantscope.torch import HistogramObserver
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

BATCH, BATCHES = 8, 8


def load_batches(model):
    """Calibration and evaluation batches, from evenly spaced photos."""
    count = 2 * BATCH * BATCHES
    if len(sys.argv) < 2:
        images = torch.randn(count, 3, 224, 224)
    else:
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        files = sorted(Path(sys.argv[1]).glob("*.jpg"))
        chosen = files[:: len(files) // count][:count]
        images = torch.stack([transform(Image.open(file).convert("RGB")) for file in chosen])
    return images[::2].split(BATCH), images[1::2].split(BATCH)


def time_calls(module, method, spent):
    """Adds the time of each call of the method to `spent`."""
    call = getattr(module, method)

    def timed(*args):
        began = time.perf_counter()
        result = call(*args)
        spent.append(time.perf_counter() - began)
        return result

    setattr(module, method, timed)


def calibrate(model, observer, batches):
    activation = observer.with_args(reduce_range=True)
    qconfig = quantization.QConfig(activation, quantization.default_per_channel_weight_observer)
    mapping = quantization.QConfigMapping().set_global(qconfig)
    prepared = quantize_fx.prepare_fx(copy.deepcopy(model), mapping, (batches[0],))
    observing, choosing = [], []
    for module in prepared.modules():
        if isinstance(module, observer):
            time_calls(module, "forward", observing)
            time_calls(module, "calculate_qparams", choosing)
    for batch in batches:
        prepared(batch)
    return quantize_fx.convert_fx(prepared), sum(observing), sum(choosing)


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    calibration, evaluation = load_batches(model)
    expected = torch.cat([model(batch) for batch in evaluation])
    print("| Observer | Observing, s | Choosing, s | Output SQNR, dB |\n|---|---|---|---|")
    totals = []
    for name, observer in (
        ("PyTorch", quantization.HistogramObserver),
        ("ours", HistogramObserver),
    ):
        int8, observing, choosing = calibrate(model, observer, calibration)
        noise = torch.cat([int8(batch) for batch in evaluation]) - expected
        sqnr = 10 * torch.log10(expected.square().sum() / noise.square().sum())
        print(f"| {name} | {observing:.3f} | {choosing:.3f} | {sqnr:.2f} |")
        totals.append(observing + choosing)
    print(f"\nOurs adds {totals[0] / totals[1]:.1f} times less.")


if __name__ == "__main__":
    main()
