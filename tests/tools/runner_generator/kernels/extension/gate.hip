#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <hip/hip_runtime.h>

__global__ void gate_kernel(const float *x, const float *g, float *out, long count)
{
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    if (i < count) out[i] = x[i] / (1 + expf(-g[i]));
}

at::Tensor gate(const at::Tensor &x, const at::Tensor &g)
{
    at::Tensor out = at::empty_like(x);
    gate_kernel<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), g.data_ptr<float>(), out.data_ptr<float>(), x.numel());
    return out;
}
