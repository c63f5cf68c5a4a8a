"""The logic of growing and using trees, written once and compiled for both the CPU and CUDA."""
