"""Loops that Numba compiles to machine code, once for each machine.

Where that is tested, a run loads them from one object file, and never imports Numba. Elsewhere Numba runs them.
"""
