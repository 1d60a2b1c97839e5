"""Writes float.onnx, calibration.npz and evaluation.npz: onnx_exports.py MODEL DATA."""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

MODEL, DATA = sys.argv[1], Path(sys.argv[2])

# Half go through each of PyTorch's two exporters.
TIMM = {
    "resnet18": ("resnet18.a1_in1k", "dynamo"),
    "mobilenetv2": ("mobilenetv2_100.ra_in1k", "script"),
    "mobilenetv3": ("mobilenetv3_large_100.ra_in1k", "dynamo"),
    "efficientnet_b0": ("efficientnet_b0.ra_in1k", "script"),
    "convnext_atto": ("convnext_atto.d2_in1k", "dynamo"),
    "deit_tiny": ("deit_tiny_patch16_224.fb_in1k", "script"),
    "resnet50": ("resnet50.a1_in1k", "dynamo"),
}


class Logits(torch.nn.Module):
    def __init__(self, kind, name):
        super().__init__()
        self.inner = kind.from_pretrained(name, attn_implementation="eager")

    def forward(self, *inputs):
        return self.inner(*inputs).logits


def save_photos(prepare, every=4):
    files = sorted(file for file in DATA.iterdir() if file.suffix.lower() in (".jpg", ".jpeg"))
    for name, chosen in (("calibration", files[::8]), ("evaluation", files[1::every])):
        np.savez(name, x=np.stack([prepare(Image.open(file).convert("RGB")) for file in chosen]))


def resized(side, mean, deviation):
    def prepare(photo):
        pixels = np.asarray(photo.resize((side, side)), np.float32) / 255
        return ((pixels - np.float32(mean)) / np.float32(deviation)).transpose(2, 0, 1)

    return prepare


def save_sentences(inputs):
    tokenizer = transformers.AutoTokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")  # BERT's.
    with DATA.open(encoding="utf-8") as file:
        texts = [row[0] for row in csv.reader(file)]
    for name, chosen in (("calibration", texts[::6]), ("evaluation", texts[1::3])):
        coded = tokenizer(chosen, padding="max_length", truncation=True, max_length=32)
        np.savez(name, **{key: np.array(coded[key]) for key in inputs})


def export(model, exporter="script"):
    data = np.load("calibration.npz")
    names = list(data)
    axes = {"dynamic_axes": {name: {0: "n"} for name in [*names, "y"]}}
    torch.onnx.export(
        model.eval(),
        tuple(torch.from_numpy(data[name][:2]) for name in names),
        "float.onnx",
        input_names=names,
        output_names=["y"],
        dynamo=exporter == "dynamo",
        **({"dynamic_shapes": ({0: "n"},)} if exporter == "dynamo" else axes),
    )


if MODEL in TIMM:
    net = timm.create_model(TIMM[MODEL][0], pretrained=True)
    save_photos(timm.data.create_transform(**timm.data.resolve_model_data_config(net)))
    export(net, TIMM[MODEL][1])
elif MODEL == "vit_base":
    save_photos(resized(224, 0.5, 0.5), every=8)
    export(Logits(transformers.AutoModelForImageClassification, "google/vit-base-patch16-224"))
elif MODEL == "detr":
    save_photos(resized(320, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), every=8)
    export(Logits(transformers.AutoModelForObjectDetection, "facebook/detr-resnet-50"))
elif MODEL == "distilbert":
    save_sentences(["input_ids", "attention_mask"])
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    export(Logits(transformers.AutoModelForSequenceClassification, name))
elif MODEL == "minilm":
    save_sentences(["input_ids", "attention_mask", "token_type_ids"])
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "float.onnx")
else:
    sys.exit(f"unknown model {MODEL}")
