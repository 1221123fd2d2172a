"""Loops that Numba compiles to machine code, once for each machine. A run loads that code, and never imports Numba."""
