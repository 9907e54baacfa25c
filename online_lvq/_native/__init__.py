"""The only user of the internals of Numba, llvmlite and CPython. It knows no model."""
