#include <cuda_fp16.h>

namespace sums {

template <typename T> __global__ void __launch_bounds__(128) kernel(const T *x, float *out, int rows, int cols)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float total = 0;
    for (int col = 0; col < cols; col++) total += float(x[row * cols + col]);
    out[row] = total;
}

void row_sums(const __half *x, float *out, int rows, int cols, cudaStream_t stream)
{
    kernel<__half><<<(rows + 127) / 128, 128, 0, stream>>>(x, out, rows, cols);
}

} // namespace sums
