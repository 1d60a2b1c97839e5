# Sourced by the entry points: creates conda environments under build/ and builds what is stale.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
environment=$root/build/env
environment_file=$root/environment.yml

conda_client() {
  local client
  for client in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    command -v "$client" && return
  done
  echo "quantscope needs a conda client (micromamba, mamba or conda) and found none." >&2
  echo "The smallest is micromamba:" \
    "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
  return 1
}

# locked COMMAND...: runs it while no other process sets up this checkout.
locked() {
  mkdir -p "$root/build"
  (flock 9 && "$@" 9>&-) 9>"$root/build/.lock"
}

# make_environment FILE PREFIX: creates PREFIX from FILE, unless it was made from the same text.
make_environment() {
  local file=$1 prefix=$2 client
  [[ -f $prefix/.made-from && $(<"$file") == "$(<"$prefix/.made-from")" ]] && return
  client=$(conda_client) || return
  echo "Creating $prefix" >&2
  rm -rf "$prefix"
  # Unless a caller asks for CUDA, the GPU driver must not sway the solution.
  CONDA_OVERRIDE_CUDA=${CONDA_OVERRIDE_CUDA-} CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    CONDA_CHANNELS=conda-forge CONDA_CHANNEL_PRIORITY=strict \
    "$client" env create --quiet --prefix "$prefix" --file "$file" >&2 </dev/null || return
  cp "$file" "$prefix/.made-from"
}

build_targets() {
  local preset=$1
  shift
  cd "$root" || return
  [[ -f build/$preset/build.ninja ]] || cmake --preset "$preset" --log-level=WARNING || return
  # Ninja's default of two more jobs than cores only adds memory pressure.
  ninja -C "build/$preset" -j "$(nproc)" "$@" | sed -u '/^ninja: \(no work\|Entering\)/d'
  return "${PIPESTATUS[0]}"
}

# A wheel that is imported first, as ONNX Runtime's may be, would bring in the system's libstdc++,
# which can be too old for the environment's libraries. Python runs this line as it starts.
prefer_own_libstdcxx() {
  local hook=$environment/lib/python3.9/site-packages/own_libstdcxx.pth
  [[ -f $hook ]] || echo "import ctypes; ctypes.CDLL('$environment/lib/libstdc++.so.6')" >"$hook"
}

use_environment() {
  locked make_environment "$environment_file" "$environment"
  prefer_own_libstdcxx
  export PATH="$environment/bin:$PATH" PYTHONNOUSERSITE=1
}

need_nvcc() {
  export CUDAHOSTCXX=${CUDAHOSTCXX:-/usr/bin/g++} # nvcc 13 takes no GCC newer than 15.
  command -v "${CUDACXX:-nvcc}" >/dev/null && return
  echo "The CUDA kernels need nvcc, from CUDA 13, on PATH." >&2
  return 1
}

# Makes later steps use the same environment with the CUDA build of Caffe2 in it.
choose_cuda_environment() {
  environment=$root/build/cuda-env
  environment_file=$environment.yml
  mkdir -p "$root/build"
  # Open MPI 5, which only tests use, cannot be installed beside CUDA 11.
  sed 's/=cpu_py39/=cuda112py39/; /- openmpi/d' "$root/environment.yml" >"$environment_file"
  export CONDA_OVERRIDE_CUDA=11.2 # Lets it install where there is no GPU.
}

# use_build PRESET [TARGET...]: builds, then makes the command and the package reachable.
use_build() {
  use_environment
  locked build_targets "$@" >&2 </dev/null
  export PATH="$root/build/$1/bin:$PATH"
  export PYTHONPATH="$root/build/$1/python${PYTHONPATH:+:$PYTHONPATH}"
}

# A current Python with PyTorch and ONNX Runtime, which the product never needs.
use_peers() {
  locked make_environment "$root/tests/bench/peers.yml" "$root/build/peers"
  export PEERS_PYTHON=$root/build/peers/bin/python
}
