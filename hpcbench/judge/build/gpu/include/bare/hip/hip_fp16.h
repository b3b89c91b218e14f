#pragma once
#include "narrow.h"

HPCBENCH_NARROW(__half, __half2, _Float16, half, half2)
using half = __half;
using half2 = __half2;

HPCBENCH_BOTH __half __float2half_rn(float x) { return x; }
HPCBENCH_BOTH __half2 __float2half2_rn(float x) { return {x, x}; }
HPCBENCH_BOTH __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
HPCBENCH_BOTH __half2 make_half2(__half x, __half y) { return {x, y}; }
