#include <hip/hip_runtime.h>

#define THREADS 256

__global__ void saxpy(float a, const float *__restrict__ x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

int main()
{
    const int count = 1 << 20, n = count;
    float *x, *y;
    hipMalloc(&x, n * sizeof(float));
    hipMalloc(&y, n * sizeof(float));
    dim3 block(THREADS), grid((n + block.x - 1) / block.x);
    hipLaunchKernelGGL(saxpy, grid, block, 0, 0, 2.0f, x, y, n);
    return hipDeviceSynchronize();
}
