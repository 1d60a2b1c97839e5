"""Exact, fast quantization calibration for Caffe2 and PyTorch."""
