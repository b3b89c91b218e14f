#include <stdio.h>
#include <stdlib.h>

#include "square.hip"

int main(int argc, char **argv)
{
    int n = argc > 1 ? atoi(argv[1]) : 100000;
    int iters = argc > 2 ? atoi(argv[2]) : 100;
    float *host = (float *)malloc(n * sizeof(float)), *x, *y, ms;
    for (int i = 0; i < n; i++) host[i] = i % 97 / 97.0f;
    if (hipMalloc(&x, n * sizeof(float)) || hipMalloc(&y, n * sizeof(float))) return 1;
    hipMemcpy(x, host, n * sizeof(float), hipMemcpyHostToDevice);
    hipEvent_t start, end;
    hipEventCreate(&start);
    hipEventCreate(&end);
    hipEventRecord(start);
    for (int i = 0; i < iters; i++) square<<<(n + 255) / 256, 256>>>(x, y, n);
    hipEventRecord(end);
    if (hipDeviceSynchronize()) return 1;
    hipEventElapsedTime(&ms, start, end);
    hipMemcpy(host, y, n * sizeof(float), hipMemcpyDeviceToHost);
    double total = 0;
    for (int i = 0; i < n; i++) total += host[i] * (1 + i % 5);
    printf("n=%d time: %.6f ms, checksum %.6f\n", n, ms / iters, total);
}
