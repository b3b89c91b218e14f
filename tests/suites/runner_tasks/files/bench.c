#include <stdio.h>
#include <time.h>
#define N 5000
void scale(const double *x, double *y, long n);
static double x[N], y[N];

int main(void) {
    struct timespec start, end;
    double best = 1e9;
    for (int i = 0; i < N; i++) x[i] = i;
    for (int round = 0; round < 5; round++) {
        clock_gettime(CLOCK_MONOTONIC, &start);
        scale(x, y, N);
        clock_gettime(CLOCK_MONOTONIC, &end);
        double ms = (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6;
        if (ms < best) best = ms;
    }
    for (int i = 0; i < N; i++)
        if (y[i] != 3.0 * i) return 1;
    printf("GEAK_SHAPES_USED=[%d]\nGEAK_RESULT_LATENCY_MS=%f\n", N, best);
}
