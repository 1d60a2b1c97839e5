# libFuzzer comes with Clang.
name: quantscope-fuzz
channels:
  - conda-forge
dependencies:
  - clangxx=22
  - compiler-rt=22
