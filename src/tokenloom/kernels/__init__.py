"""Code that Numba compiles. It imports nothing else of Tokenloom, so a digest of this folder can key its cache."""
