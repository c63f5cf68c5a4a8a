"""The CUDA back end: Numba kernels on CuPy memory."""

import numpy as np

# numba-cuda 0.30 names `np.row_stack` at its first compile, and NumPy 2.5 has dropped it. It must not
# be `np.vstack` itself, which numba-cuda also overloads.
vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))
