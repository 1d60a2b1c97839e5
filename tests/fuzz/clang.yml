# libFuzzer comes with Clang.
name: quantscope-fuzz
channels:
  - conda-forge
dependencies:
  - clangxx=21
  - compiler-rt=21
