// What scalar code needs of the AIE API, on the host. There are no vectors here.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The real header brings these in. They are most of a build's time, so only a second try has them.
#ifdef WITH_STANDARD_LIBRARY
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#endif

using bfloat16 = __bf16;
using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;

inline void event0() {}
inline void event1() {}

#define restrict __restrict
#define chess_prepare_for_pipelining
#define chess_flatten_loop
#define chess_loop_range(...)
#define chess_loop_count(...)
#define chess_unroll_loop(...)

namespace aie {
enum class rounding_mode {
    floor, ceil, symmetric_floor, symmetric_ceil, positive_inf, negative_inf, symmetric_inf, symmetric_zero,
    conv_even, conv_odd
};
enum class saturation_mode { none, truncate, saturate, symmetric };
inline void set_rounding(rounding_mode) {}
inline void set_saturation(saturation_mode) {}
}  // namespace aie
