def row_sums(x):
    return x.double().sum(dim=1)
