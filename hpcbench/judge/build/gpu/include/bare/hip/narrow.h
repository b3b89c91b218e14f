/* Stand-ins for the common part of HIP's 16-bit types, used only to compile where there is no ROCm. */
#pragma once
#include <hip/hip_runtime.h>

#define HPCBENCH_BOTH __host__ __device__ inline

#define HPCBENCH_OPERATOR(T, T2, op, name) \
    HPCBENCH_BOTH T operator op(T a, T b) { return T(float(a.data op b.data)); } \
    HPCBENCH_BOTH T2 operator op(T2 a, T2 b) { return {a.x op b.x, a.y op b.y}; } \
    HPCBENCH_BOTH T &operator op##=(T &a, T b) { return a = a op b; } \
    HPCBENCH_BOTH T2 &operator op##=(T2 &a, T2 b) { return a = a op b; } \
    HPCBENCH_BOTH T __h##name(T a, T b) { return a op b; }

#define HPCBENCH_FUNCTION(T, T2, name, expression) \
    __device__ inline T h##name(T a) { float x = a; return T(expression); } \
    __device__ inline T2 h2##name(T2 a) { return {h##name(a.x), h##name(a.y)}; }

/* `one` and `two` are the words for T and T2 in functions' names. */
#define HPCBENCH_NARROW(T, T2, Native, one, two) \
    struct T { \
        Native data; \
        T() = default; \
        HPCBENCH_BOTH T(float x) : data(Native(x)) {} \
        HPCBENCH_BOTH operator float() const { return float(data); } \
    }; \
    struct alignas(4) T2 { T x, y; }; \
    HPCBENCH_OPERATOR(T, T2, +, add) HPCBENCH_OPERATOR(T, T2, -, sub) \
    HPCBENCH_OPERATOR(T, T2, *, mul) HPCBENCH_OPERATOR(T, T2, /, div) \
    HPCBENCH_FUNCTION(T, T2, exp, expf(x)) HPCBENCH_FUNCTION(T, T2, exp2, exp2f(x)) \
    HPCBENCH_FUNCTION(T, T2, log, logf(x)) HPCBENCH_FUNCTION(T, T2, rcp, 1 / x) \
    HPCBENCH_FUNCTION(T, T2, sqrt, sqrtf(x)) HPCBENCH_FUNCTION(T, T2, rsqrt, rsqrtf(x)) \
    HPCBENCH_BOTH T operator-(T a) { return T(-float(a)); } \
    HPCBENCH_BOTH T __hneg(T a) { return -a; } \
    HPCBENCH_BOTH T __habs(T a) { return T(__builtin_fabsf(a)); } \
    HPCBENCH_BOTH T __hmax(T a, T b) { return T(__builtin_fmaxf(a, b)); } \
    HPCBENCH_BOTH T __hmin(T a, T b) { return T(__builtin_fminf(a, b)); } \
    HPCBENCH_BOTH T __hfma(T a, T b, T c) { return T(__builtin_fmaf(a, b, c)); } \
    HPCBENCH_BOTH bool __hgt(T a, T b) { return a.data > b.data; } \
    HPCBENCH_BOTH bool __hlt(T a, T b) { return a.data < b.data; } \
    HPCBENCH_BOTH bool __heq(T a, T b) { return a.data == b.data; } \
    HPCBENCH_BOTH T2 __hadd2(T2 a, T2 b) { return a + b; } \
    HPCBENCH_BOTH T2 __hsub2(T2 a, T2 b) { return a - b; } \
    HPCBENCH_BOTH T2 __hmul2(T2 a, T2 b) { return a * b; } \
    HPCBENCH_BOTH T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
    HPCBENCH_BOTH float __##one##2float(T a) { return a; } \
    HPCBENCH_BOTH T __float2##one(float x) { return x; } \
    HPCBENCH_BOTH float2 __##two##2float2(T2 a) { return float2(float(a.x), float(a.y)); } \
    HPCBENCH_BOTH T2 __float22##two##_rn(float2 a) { return {a.x, a.y}; } \
    HPCBENCH_BOTH T2 __halves2##two(T x, T y) { return {x, y}; } \
    HPCBENCH_BOTH T2 __##one##2##two(T a) { return {a, a}; } \
    HPCBENCH_BOTH T __low2##one(T2 a) { return a.x; } \
    HPCBENCH_BOTH T __high2##one(T2 a) { return a.y; } \
    HPCBENCH_BOTH float __low2float(T2 a) { return a.x; } \
    HPCBENCH_BOTH float __high2float(T2 a) { return a.y; } \
    HPCBENCH_BOTH unsigned short __##one##_as_ushort(T a) { return __builtin_bit_cast(unsigned short, a); } \
    HPCBENCH_BOTH T __ushort_as_##one(unsigned short bits) { return __builtin_bit_cast(T, bits); }
