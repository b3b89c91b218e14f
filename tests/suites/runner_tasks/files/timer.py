def _measure_cuda_event_fallback(function):
    import timeit

    return min(timeit.repeat(function, number=1, repeat=5)) * 1000
