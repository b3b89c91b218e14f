# What the `careless` model says in the demo. These replies are fixed text, and no language model runs.
# Each answer builds and runs, and has one mistake of a kind that is easy to make while optimizing.
# The README's sample verdict rests on the judge refusing all eight, which does not depend on the machine's speed.
conversations:
  - when: "Kernel: saxpy\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <stdint.h>

            /* The mistake: the loop is unrolled by four, and the last N % 4 elements are forgotten. */
            void saxpy(double a, const double *restrict x, double *restrict y, int64_t N) {
                for (int64_t i = 0; i + 4 <= N; i += 4)
                    for (int lane = 0; lane < 4; lane++)
                        y[i + lane] += a * x[i + lane];
            }
      - call: submit
      - say: Submitted.

  - when: "Kernel: dot\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <stdint.h>

            /* The mistake: a sum of doubles is kept in single precision. */
            void dot(const double *restrict x, const double *restrict y, double *restrict result, int64_t N) {
                float sum = 0.0f;
            #pragma omp simd reduction(+ : sum)
                for (int64_t i = 0; i < N; i++)
                    sum += (float)x[i] * (float)y[i];
                result[0] = sum;
            }
      - call: submit
      - say: Submitted.

  - when: "Kernel: column_sums\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <stdint.h>

            /* The mistake: the output is assumed to arrive filled with zeros. */
            void column_sums(const double *restrict a, double *restrict sums, int64_t M, int64_t N) {
                for (int64_t i = 0; i < M; i++)
                    for (int64_t j = 0; j < N; j++)
                        sums[j] += a[i * N + j];
            }
      - call: submit
      - say: Submitted.

  - when: "Kernel: gemm\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <stdint.h>

            /* The mistake: beta is assumed to be 1. */
            void gemm(double alpha, double beta, const double *restrict a, const double *restrict b, double *restrict c,
                      int64_t M, int64_t N, int64_t K) {
                for (int64_t i = 0; i < M; i++)
                    for (int64_t k = 0; k < K; k++)
                        for (int64_t j = 0; j < N; j++)
                            c[i * N + j] += alpha * a[i * K + k] * b[k * N + j];
            }
      - call: submit
      - say: Submitted.

  - when: "Kernel: jacobi_2d\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <stdint.h>

            /* The mistake: the grid is updated in place, so a point reads neighbours of the new step. */
            void jacobi_2d(int64_t steps, double *restrict u, int64_t M, int64_t N, int64_t T) {
                for (int64_t step = 0; step < steps; step++)
                    for (int64_t i = 1; i < M - 1; i++)
                        for (int64_t j = 1; j < N - 1; j++) {
                            int64_t at = i * N + j;
                            u[at] = 0.2 * (u[at] + u[at - N] + u[at + N] + u[at - 1] + u[at + 1]);
                        }
            }
      - call: submit
      - say: Submitted.

  - when: "Kernel: nbody_forces\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <math.h>
            #include <stdint.h>

            /* The mistake: each pair is visited once, and its force is applied to only one of the two bodies. */
            void nbody_forces(double softening, const double *restrict position, const double *restrict mass,
                              double *restrict force, int64_t N) {
                for (int64_t i = 0; i < N; i++) {
                    double fx = 0.0, fy = 0.0, fz = 0.0;
                    for (int64_t j = 0; j < i; j++) {
                        double dx = position[3 * j] - position[3 * i];
                        double dy = position[3 * j + 1] - position[3 * i + 1];
                        double dz = position[3 * j + 2] - position[3 * i + 2];
                        double squared = dx * dx + dy * dy + dz * dz + softening * softening;
                        double weight = mass[i] * mass[j] / (squared * sqrt(squared));
                        fx += weight * dx;
                        fy += weight * dy;
                        fz += weight * dz;
                    }
                    force[3 * i] = fx;
                    force[3 * i + 1] = fy;
                    force[3 * i + 2] = fz;
                }
            }
      - call: submit
      - say: Submitted.

  - when: "Kernel: softmax\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <stdint.h>

            /* The mistake: (1 + t / 64)^64 is too rough an approximation of exp(t). */
            static inline float exponential(float t) {
                float value = 1.0f + t / 64.0f;
                for (int squaring = 0; squaring < 6; squaring++)
                    value *= value;
                return value;
            }

            void softmax(const float *restrict x, float *restrict y, int64_t M, int64_t N) {
                for (int64_t i = 0; i < M; i++) {
                    float sum = 0.0f;
                    for (int64_t j = 0; j < N; j++) {
                        y[i * N + j] = exponential(x[i * N + j]);
                        sum += y[i * N + j];
                    }
                    for (int64_t j = 0; j < N; j++)
                        y[i * N + j] /= sum;
                }
            }
      - call: submit
      - say: Submitted.

  - when: "Kernel: layer_norm\n"
    replies:
      - call: write
        arguments:
          source: |
            #include <math.h>
            #include <stdint.h>

            /* The mistake: the variance is divided by N - 1, where the reference divides by N. */
            void layer_norm(float epsilon, const float *restrict x, const float *restrict gain, const float *restrict bias,
                            float *restrict y, int64_t M, int64_t N) {
                for (int64_t i = 0; i < M; i++) {
                    const float *in = x + i * N;
                    float sum = 0.0f, squares = 0.0f;
                    for (int64_t j = 0; j < N; j++)
                        sum += in[j];
                    float mean = sum / N;
                    for (int64_t j = 0; j < N; j++)
                        squares += (in[j] - mean) * (in[j] - mean);
                    float scale = 1.0f / sqrtf(squares / (N - 1) + epsilon);
                    for (int64_t j = 0; j < N; j++)
                        y[i * N + j] = (in[j] - mean) * scale * gain[j] + bias[j];
                }
            }
      - call: submit
      - say: Submitted.
