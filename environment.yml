# Everything that builds, tests and lints quantscope. pytorch 1.10.2 is the last release whose
# default build contains Caffe2; it fixes the Python, protobuf, MKL and NumPy versions.
name: quantscope
channels:
  - conda-forge
dependencies:
  # Caffe2
  - python=3.9.23
  - pytorch=1.10.2=cpu_py39*
  - mkl-include=2022.2.1
  - protobuf=3.19.6
  - numpy=1.23.5
  - six=1.17.0
  # Libraries
  - eigen=5.0.1
  - fmt=12.2.0
  - gflags=2.3.1
  - glog=0.7.1
  - indicators=2.3
  - libhwy=1.4.0
  - libzip=1.12.1
  - nlohmann_json=3.12.0
  - onednn=3.13.4
  - onnxruntime-cpp=1.24.2=*cpu*
  - pybind11=3.1.0
  - simdjson=4.6.11
  # Build
  - cmake=4.4.4
  - gxx=16.2.0
  - ninja=1.13.2
  - pip=25.2
  - scikit-build-core=1.1.1
  # Tests and checks
  - benchmark=1.9.5
  - clang-22=22.1.0 # Only for the compiler headers that clang-tidy needs.
  - clang-tools=22.1.0
  - gtest=1.18.0
  - mypy=1.17.1
  - openmpi=5.0.11
  - pillow=11.3.0
  - pytest=8.4.1
  - ruff=0.16.9
  # The last ONNX for this protobuf. conda-forge's builds need another one.
  - pip:
      - onnx==1.12.0
      - onnxruntime==1.19.2 # The last for this Python. It runs the results in tests and the example.
