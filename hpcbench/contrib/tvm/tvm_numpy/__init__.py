"""TVM has no front end for NumPy. This one runs reference.py on arrays that record tensor expressions.

It covers what those can say: maps, slices, gathers and reductions. Anything else raises NotImplementedError.

    tensor.py     Tensor: a shape, and a TVM expression for each element
    indexing.py   subscripts, on Tensors
    functions.py  NumPy's functions, on Tensors
    array.py      Array: what reference.py holds. It hands each of NumPy's operations to those two.
"""
