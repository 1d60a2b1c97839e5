# The tools that the benchmarks compare with. The product never needs them.
name: quantscope-peers
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch=2.10.0=cpu*
  - torchvision=0.25.0
  - timm=1.0.27
  - onnx=1.20.0
  - onnxruntime=1.24.2=*cpu*
  - fast-histogram=0.14
  - pytest
