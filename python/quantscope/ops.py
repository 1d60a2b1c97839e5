"""Importing this registers quantscope's Caffe2 operators.

They are GuardedGemm, GuardedGemv, GuardedGer and Binomial, and the engine GUARDED for MatMul,
BatchMatMul and FC.
"""

from pathlib import Path

from quantscope._runtime import dyndep

LIBRARY: Path = Path(__file__).parent / "lib" / "libquantscope_ops.so"

dyndep.InitOpsLibrary(str(LIBRARY))
