"""The `dace` compiler. compiler.py defines it, and lower.py runs DaCe, in a process of its own."""
