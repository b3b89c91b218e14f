#include <pybind11/pybind11.h>

constexpr int N = 5000;

__global__ void negate_kernel(float *x, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = -x[i];
}

void negate(uintptr_t x, int n) { negate_kernel<<<(n + 255) / 256, 256>>>((float *)x, n); }

PYBIND11_MODULE(negation, m) { m.def("negate", &negate); }
