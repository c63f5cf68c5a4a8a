"""The CUDA back end: Numba kernels on CuPy memory."""
