"""The compiled maths. Nothing outside this package imports Numba."""
