#include <torch/csrc/utils/pybind.h>

at::Tensor gate(const at::Tensor &x, const at::Tensor &g);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &gate); }
