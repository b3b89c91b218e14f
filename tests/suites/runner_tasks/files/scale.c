void scale(const double *x, double *y, long n) {
    for (long i = 0; i < n; i++) {
        volatile double sum = 0;
        for (int k = 0; k < 24; k++) sum += x[i];
        y[i] = sum / 8;
    }
}
