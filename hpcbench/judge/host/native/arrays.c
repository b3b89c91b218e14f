/* The passes over whole arrays that every round needs. They run at memory speed; NumPy's take up to 30 times longer. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define BLOCK 4096 /* elements; arrays.py splits work at multiples of it */
#define LANES 4
typedef uint64_t lanes __attribute__((vector_size(LANES * 8)));

static uint64_t mix(uint64_t x) { /* SplitMix64 */
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

/* xoshiro256+, seeded for each block, so that the values do not depend on how threads share the work. */
static void random_block(uint64_t *bits, int64_t count, uint64_t seed, int64_t block) {
    lanes s[4];
    for (int i = 0; i < 4 * LANES; i++) s[i / LANES][i % LANES] = mix(seed + (block * 4 * LANES + i) * 0x9E3779B97F4A7C15);
    for (int64_t i = 0; i < count; i += LANES) {
        lanes result = s[0] + s[3], t = s[1] << 17;
        s[2] ^= s[0];
        s[3] ^= s[1];
        s[1] ^= s[2];
        s[0] ^= s[3];
        s[2] ^= t;
        s[3] = s[3] << 45 | s[3] >> 19;
        memcpy(bits + i, &result, sizeof result);
    }
}

/* Turns random bits into a real in [0, 1). */
static inline double unit(uint64_t bits) {
    union { uint64_t bits; double value; } one_to_two = {bits >> 12 | 0x3FF0000000000000};
    return one_to_two.value - 1;
}

#define FILL(name, type, bound, value)                                                           \
    void name(type *array, int64_t start, int64_t stop, uint64_t seed, bound low, bound span) {  \
        uint64_t bits[BLOCK];                                                                    \
        for (; start < stop; start += BLOCK) {                                                   \
            int64_t count = stop - start < BLOCK ? stop - start : BLOCK;                         \
            random_block(bits, count, seed, start / BLOCK);                                      \
            for (int64_t i = 0; i < count; i++) array[start + i] = value;                        \
        }                                                                                        \
    }
#define REAL low + span * unit(bits[i])
#define WHOLE low + (uint64_t)(((unsigned __int128)bits[i] * span + bits[i]) >> 64) /* from low to low + span */

FILL(fill_f8, double, double, REAL)
FILL(fill_f4, float, double, REAL)
FILL(fill_i8, uint64_t, uint64_t, WHOLE)
FILL(fill_i4, uint32_t, uint64_t, WHOLE)
FILL(fill_i2, uint16_t, uint64_t, WHOLE)
FILL(fill_i1, uint8_t, uint64_t, WHOLE)

/* Returns the first index that is wrong, or `stop`. The strict `<` is false for a NaN or an infinity on either side:
 * an infinity must be equal, and a NaN must meet a NaN that is not the poison of an unwritten element. */
#define CLOSE(i) ((fabs((double)actual[i] - expected[i]) < absolute + relative * fabs(expected[i])) | (actual[i] == expected[i]))
#define MISMATCH(name, type)                                                                                    \
    int64_t name(const type *expected, const type *actual, int64_t start, int64_t stop, double relative,        \
                 double absolute) {                                                                             \
        static const uint64_t poison = -1;                                                                      \
        for (; start < stop; start += BLOCK) {                                                                  \
            int64_t end = stop - start < BLOCK ? stop : start + BLOCK, close = 0;                               \
            for (int64_t i = start; i < end; i++) close += CLOSE(i);                                            \
            for (int64_t i = start; close < end - start && i < end; i++)                                        \
                if (!CLOSE(i) && !(isnan(expected[i]) && isnan(actual[i]) && memcmp(actual + i, &poison, sizeof(type)))) \
                    return i;                                                                                   \
        }                                                                                                       \
        return stop;                                                                                            \
    }

MISMATCH(mismatch_f8, double)
MISMATCH(mismatch_f4, float)

int64_t mismatch_bytes(const char *expected, const char *actual, int64_t start, int64_t stop) {
    if (!memcmp(expected + start, actual + start, stop - start)) return stop;
    while (start < stop && expected[start] == actual[start]) start++;
    return start;
}

/* Reads one byte of each cache line: no kernel can get at its arguments faster. */
int64_t sweep(const char *array, int64_t start, int64_t stop) {
    int64_t sum = 0;
    for (; start < stop; start += 64) sum += array[start];
    return sum;
}
