# libFuzzer comes with Clang.
name: quantscope-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=21
  - compiler-rt=21
