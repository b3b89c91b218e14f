/* Stand-ins for HIP's OCP 8-bit types, used only to compile where there is no ROCm. */
#pragma once
#include "hip_bf16.h"
#include "hip_fp16.h"

using __hip_fp8_storage_t = unsigned char;

#define HPCBENCH_FLOAT8(T, format, most) \
    struct T { \
        __hip_fp8_storage_t __x; \
        T() = default; \
        __device__ T(float x) : __x(__builtin_amdgcn_cvt_pk_##format##_f32(fminf(fmaxf(x, -most), most), 0, 0, false)) {} \
        __device__ operator float() const { return __builtin_amdgcn_cvt_f32_##format(__x, 0); } \
    };

HPCBENCH_FLOAT8(__hip_fp8_e4m3, fp8, 448.0f)
HPCBENCH_FLOAT8(__hip_fp8_e5m2, bf8, 57344.0f)
