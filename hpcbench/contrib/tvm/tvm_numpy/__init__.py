"""TVM has no front end for NumPy. This one runs reference.py on arrays that record tensor expressions.

It covers what those can say: maps, slices, gathers and reductions. Anything else raises NotImplementedError.
"""
