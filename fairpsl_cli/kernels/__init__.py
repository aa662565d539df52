"""The inner loops, which numba compiles once. Only `loading.py` is imported at run time."""
