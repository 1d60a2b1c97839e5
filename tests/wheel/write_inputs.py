"""Writes model.onnx and data.npz, for an installed wheel to convert."""

import numpy as np
import onnx
from models import Builder

net = Builder()
hidden = net.op("Relu", net.linear(net.input("x", "n", 256)))
onnx.save(net.finish(net.linear(hidden), "n", 256), "model.onnx")
np.savez("data.npz", x=net.normal(512, 256))
