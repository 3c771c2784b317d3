// What the hardware allows: lanes across runs, a thread for each tile, and no fast math.
// Both functions write total losses by (shuffle, setting). There must be whole tiles of settings.
#include <math.h>
#include <string.h>

#define LANES 64
#define EACH_LANE _Pragma("omp simd") for (int k = 0; k < LANES; k++)

// Sums along a point are written on whole registers, or gcc would keep them in memory.
#ifdef __AVX512F__
#define WIDTH 16
#else
#define WIDTH 8
#endif
typedef float Vector __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
#define AT(lanes) (*(Vector *)&(lanes)[v])
#define EACH_VECTOR for (int v = 0; v < LANES; v += WIDTH)
#define ALIGNED __attribute__((aligned(64)))

// glibc has vector forms of these, which gcc would otherwise use only under -ffast-math.
#pragma omp declare simd notinbranch
float expf(float);
#pragma omp declare simd notinbranch
float logf(float);

// OGD on the unit ball with linear costs, and steps scale / sqrt(t).
void ball(int shuffles, int rounds, int dim, int settings, const float *table, const int *orders,
          const float *scales, double *losses) {
#pragma omp parallel for collapse(2)
  for (int s = 0; s < shuffles; s++)
    for (int base = 0; base < settings; base += LANES) {
      float points[dim][LANES] ALIGNED, shrink[LANES];  // A projection waits for the next pass.
      double total[LANES] = {0};
      memset(points, 0, sizeof points);
      EACH_LANE shrink[k] = 1;
      for (int t = 0; t < rounds; t++) {
        const float *grad = table + (long)dim * orders[s * rounds + t];
        float decay = 1 / sqrtf(t + 1), cost[LANES], square[LANES];
        EACH_VECTOR {
          Vector step = AT(scales + base) * decay, factor = AT(shrink), paid = {0}, length = {0};
#pragma GCC unroll 8
          for (int i = 0; i < dim; i++) {
            Vector played = AT(points[i]) * factor, moved = played - step * grad[i];
            paid += grad[i] * played;
            length += moved * moved;
            AT(points[i]) = moved;
          }
          AT(cost) = paid;
          AT(square) = length;
        }
        EACH_LANE {
          total[k] += cost[k];
          shrink[k] = 1 / sqrtf(square[k] > 1 ? square[k] : 1);
        }
      }
      memcpy(losses + s * settings + base, total, sizeof total);
    }
}

// Logistic regression by OGD or Adam, with steps scale / t^power. Rows are multiplied by labels.
void logistic(int shuffles, int rounds, int dim, int settings, const float *table,
              const int *orders, const float *scales, const float *powers, int adam,
              double *losses) {
#pragma omp parallel for collapse(2)
  for (int s = 0; s < shuffles; s++)
    for (int base = 0; base < settings; base += LANES) {
      float points[dim][LANES] ALIGNED, first[dim][LANES] ALIGNED, second[dim][LANES] ALIGNED;
      double total[LANES] = {0};
      memset(points, 0, sizeof points);
      memset(first, 0, sizeof first);
      memset(second, 0, sizeof second);
      for (int t = 0; t < rounds; t++) {
        const float *x = table + (long)dim * orders[s * rounds + t];
        float log_t = logf(t + 1), margin[LANES], slope[LANES], step[LANES];
        Vector sums[LANES / WIDTH] = {0};
        for (int i = 0; i < dim; i++) EACH_VECTOR sums[v / WIDTH] += x[i] * AT(points[i]);
        EACH_VECTOR AT(margin) = sums[v / WIDTH];
        EACH_LANE {
          float small = expf(-fabsf(margin[k]));
          total[k] += (margin[k] < 0 ? -margin[k] : 0) + logf(1 + small);
          slope[k] = -(margin[k] > 0 ? small : 1) / (1 + small);
          step[k] = scales[base + k] * expf(-powers[base + k] * log_t);
        }
        if (!adam) {
          EACH_VECTOR sums[v / WIDTH] = AT(step) * AT(slope);
          for (int i = 0; i < dim; i++) {
            float feature = x[i];
            EACH_VECTOR AT(points[i]) -= sums[v / WIDTH] * feature;
          }
          continue;
        }
        float debias1 = 1 / (1 - pow(0.9, t + 1)), debias2 = 1 / (1 - pow(0.999, t + 1));
        for (int i = 0; i < dim; i++) EACH_LANE {
          float grad = slope[k] * x[i];
          first[i][k] += 0.1f * (grad - first[i][k]);
          second[i][k] += 0.001f * (grad * grad - second[i][k]);
          points[i][k] -= step[k] * debias1 * first[i][k] / (sqrtf(second[i][k] * debias2) + 1e-8f);
        }
      }
      memcpy(losses + s * settings + base, total, sizeof total);
    }
}
