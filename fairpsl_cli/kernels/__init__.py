"""The inner loops, which numba compiles once. Only the process that compiles them imports numba."""

# What the compiling process writes before its result, since a site's start-up code may print too.
START_OF_CODE = b"compiled kernels:"
