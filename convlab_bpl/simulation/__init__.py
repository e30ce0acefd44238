"""The dialogue simulators, their common interface, and utilities for their Numba kernels."""
