#pragma once
#include "narrow.h"

HPCBENCH_NARROW(__hip_bfloat16, __hip_bfloat162, __bf16, bfloat16, bfloat162)
