import numpy as np


def scale(x):
    return np.array([3 * each for each in x])
