// Prints the float32 GFLOP/s that fused multiply-adds reach on THREADS threads, with the widest
// vectors that this CPU has. Compile it with -march=native.

#include <immintrin.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

#ifdef __AVX512F__
using Vector = __m512;
Vector multiplyAdd(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
#else
using Vector = __m256;
Vector multiplyAdd(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
#endif

/// Enough independent sums to fill two pipelines of latency five, in AVX2's sixteen registers.
constexpr int chains = 12;
constexpr int lanes = sizeof(Vector) / sizeof(float);
constexpr int steps = 20'000'000;
constexpr int rounds = 10;

void spin() {
  // The empty assembly hides values from the optimizer, which would merge or drop the sums.
  Vector factor = Vector{} + 0.5f;
  asm volatile("" : "+v"(factor));
  Vector sums[chains] = {};
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (Vector &sum : sums) {
      sum = multiplyAdd(factor, factor, sum);
      asm volatile("" : "+v"(sum));
    }
  }
}

double secondsToSpin(int threadCount) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> threads(threadCount);
  for (std::thread &thread : threads)
    thread = std::thread(spin);
  for (std::thread &thread : threads)
    thread.join();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s THREADS\n", argv[0]);
    return 2;
  }
  const int threadCount = std::stoi(argv[1]);
  double fastest = secondsToSpin(threadCount);
  for (int round = 1; round < rounds; ++round)
    fastest = std::min(fastest, secondsToSpin(threadCount));
  std::printf("%.1f\n", 2.0 * lanes * chains * steps * threadCount / fastest / 1e9);
}
