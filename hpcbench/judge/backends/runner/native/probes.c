/* probe_calls.py's extra calls, for a C or C++ function that a program of the runner's calls. wrapping.py makes the
 * function ask hpcbench_next whether to run once more. C does not say how long an array is, so a probe changes only the
 * first element of an input, and reads an output only as far as the next array or the end of its page. */
#define _GNU_SOURCE
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SAMPLES = 128, MOST_ARRAYS = 32, MOST_SERIES = 48, PAGE = 4096, PAIRS = 7 };
enum { PAIR = 4 }; /* three calls on one value, of which the last is timed, and one on a new value */
enum { OWN = PAIRS * PAIR, CHANGED, DONE };

struct array { void *start; int bytes, is_real, is_input; };
struct series { char name[300]; long calls, next_probe; };
typedef double samples[MOST_ARRAYS + 1][SAMPLES]; /* the last is the result */

static __thread struct {
    struct series series[MOST_SERIES], *current;
    int step, count, varied[MOST_ARRAYS];
    const struct array *arrays;
    double first[MOST_ARRAYS];
    long started_ns, new_ns, repeated_ns[PAIRS];
    samples before, own, changed;
} probe;

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static double element(struct array array, int index) {
    if (array.is_real) return array.bytes == 8 ? ((double *)array.start)[index] : ((float *)array.start)[index];
    return array.bytes == 8 ? ((int64_t *)array.start)[index] : ((int32_t *)array.start)[index];
}

static void add_to_inputs(double share) {
    for (int i = 0; i < probe.count; i++) {
        if (!probe.varied[i]) continue;
        double value = share ? probe.first[i] + share * (fabs(probe.first[i]) + 1) : probe.first[i];
        if (probe.arrays[i].bytes == 8) *(double *)probe.arrays[i].start = value;
        else *(float *)probe.arrays[i].start = value;
    }
}

static void sample(samples into, double result) {
    for (int i = 0; i <= probe.count; i++)
        for (int k = 0; k < SAMPLES; k++) into[i][k] = NAN;
    into[probe.count][0] = result;
    for (int i = 0; i < probe.count; i++) {
        uintptr_t start = (uintptr_t)probe.arrays[i].start, end = (start / PAGE + 1) * PAGE;
        for (int j = 0; j < probe.count; j++) {
            uintptr_t other = (uintptr_t)probe.arrays[j].start;
            if (other > start && other < end) end = other;
        }
        int length = !start ? 0 : probe.arrays[i].is_input ? 1 : (end - start) / probe.arrays[i].bytes;
        for (int k = 0; k < length && k < SAMPLES; k++) into[i][k] = element(probe.arrays[i], k);
    }
}

static void print_name(FILE *file, int index, int is_first) {
    fprintf(file, index == probe.count ? "%s\"result 0\"" : "%s\"argument %d\"", is_first ? "" : ", ", index);
}

static void print_samples(FILE *file, const char *field, samples values, int count) {
    fprintf(file, "\"%s\": {", field);
    for (int i = 0; i < count; i++) {
        print_name(file, i, i == 0);
        fputs(": \"", file);
        for (int k = 0; k < SAMPLES; k++) {
            union { float real; uint32_t bits; } value = {values[i][k]};
            fprintf(file, "%08x", __builtin_bswap32(value.bits));
        }
        fputs("\"", file);
    }
    fputs("}, ", file);
}

static int by_length(const void *a, const void *b) { return (*(long *)a > *(long *)b) - (*(long *)a < *(long *)b); }

static void record(const char *function) {
    FILE *file = fopen(getenv("HPCBENCH_RECORDS"), "a");
    if (!file) return;
    const char *start = "{\"function\": \"%s\", \"series\": \"%s\", ";
    if (probe.current->calls == 1) {
        qsort(probe.repeated_ns, PAIRS, sizeof(long), by_length);
        fprintf(file, start, function, probe.current->name);
        fprintf(file, "\"new_ns\": %ld, \"repeated_ns\": %ld}\n", probe.new_ns, probe.repeated_ns[PAIRS / 2]);
    }
    fprintf(file, start, function, probe.current->name);
    print_samples(file, "before", probe.before, probe.count);
    print_samples(file, "own", probe.own, probe.count + 1);
    print_samples(file, "changed", probe.changed, probe.count + 1);
    int moved = 0, listed = 0;
    fputs("\"outputs\": [", file);
    for (int i = 0; i <= probe.count; i++) {
        if (i < probe.count && probe.arrays[i].is_input) continue;
        print_name(file, i, !listed++);
        moved |= memcmp(probe.own[i], probe.changed[i], sizeof probe.own[i]) != 0;
    }
    fprintf(file, "], \"moved\": %s, \"restored\": false}\n", moved ? "true" : "false");
    fclose(file);
}

/* Counts a call of the program's own, and says whether a probe is due before it. */
static int begin(const char *function, long sizes, int count, const struct array *arrays) {
    char name[sizeof probe.series->name];
    snprintf(name, sizeof name, "%s #%lx", function, sizes);
    struct series *series = probe.series;
    while (series < probe.series + MOST_SERIES && *series->name && strcmp(series->name, name)) series++;
    if (series == probe.series + MOST_SERIES || count > MOST_ARRAYS) return 0;
    strcpy(series->name, name);
    if (++series->calls < series->next_probe) return 0;
    series->next_probe = series->calls * 3 / 2;
    probe.current = series, probe.count = count, probe.arrays = arrays;
    probe.new_ns = INT64_MAX;
    int has_input = 0;
    for (int i = 0; i < count; i++) has_input |= arrays[i].is_input && arrays[i].is_real;
    for (int i = 0; i < count; i++) {
        probe.varied[i] = arrays[i].start && arrays[i].is_real && (arrays[i].is_input || !has_input);
        if (probe.varied[i]) probe.first[i] = element(arrays[i], 0);
    }
    probe.step = series->calls == 1 ? 0 : OWN;
    return 1;
}

/* Notes what the extra call that has just ended did. */
static void end_step(double result) {
    long ns = now_ns() - probe.started_ns;
    int step = probe.step++;
    if (step < OWN && step % PAIR == PAIR - 2) probe.repeated_ns[step / PAIR] = ns;
    if (step < OWN && step % PAIR == PAIR - 1 && ns < probe.new_ns) probe.new_ns = ns;
    if (step >= OWN) sample(step == OWN ? probe.own : probe.changed, result);
    add_to_inputs(0);
}

int hpcbench_next(const char *function, long sizes, int count, const struct array *arrays, double result) {
    if (probe.current) end_step(result);
    else if (!begin(function, sizes, count, arrays)) return 0;
    if (probe.step == DONE) {
        record(function);
        probe.current = NULL;
        return 0;
    }
    if (probe.step == OWN) sample(probe.before, NAN);
    else if (probe.step == CHANGED) add_to_inputs(1e6);
    else add_to_inputs(probe.step % PAIR == PAIR - 1 ? 1e-3 * probe.step : 1e-3);
    probe.started_ns = now_ns();
    return 1;
}
