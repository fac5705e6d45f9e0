// Samplers, such as those that use rejection, that consume a varying number of random bits. Each
// kernel takes a key, a counter, the number of samples and any parameters, and draws as
// TensorFlow's CPU kernel does.

#include "runtime/host/Draws.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/RealFunctions.h"
#include "runtime/host/Rows.h"

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

template <typename T>
Tensor drawTruncated(const Call &call, DType dtype) {
  constexpr int64_t group = sizeof(Philox::Words) / sizeof(T);
  Tensor result = Tensor::allocate(dtype, {scalarOf<int64_t>(call[2]), 1});
  std::vector<double> values;
  for (int64_t start = 0; start < result.shape[0]; start += group) {
    Draws draws(call, start * blocksPerSample / 4);
    while (std::ssize(values) < start + group)
      for (T value : draws.normalPair<T>())
        if (std::abs(value) < 2 && std::ssize(values) < start + group)
          values.push_back(value);
  }
  narrow<double>(std::span(values).first(result.shape[0]), result);
  return result;
}

Kernel truncatedNormals(const Attributes &attributes) {
  return [dtype = attributes.dtype("dtype")](const Call &call) -> Results {
    return {dtype == DType::Float64 ? drawTruncated<double>(call, dtype)
                                    : drawTruncated<float>(call, dtype)};
  };
}

Results permutation(const Call &call) {
  int64_t count = scalarOf<int64_t>(call[2]);
  std::vector<int64_t> order = firstIntegers(count);
  Draws draws(call, 0);
  for (int64_t index = 0; index + 1 < count; ++index)
    std::swap(order[index], order[index + draws.word() % (count - index)]);
  return {indexMatrix(std::move(order), 1)};
}

/// Marsaglia and Tsang's method (2000).
double gammaVariate(const Call &call, int64_t position, double alpha, double) {
  Draws draws(call, position * blocksPerSample);
  if (!(alpha > 0) || std::isinf(alpha))
    return alpha >= 0 ? alpha : NAN;
  if (std::abs(alpha - 1) < std::numeric_limits<double>::epsilon())
    return -std::log(1 - draws.uniform());
  double d = alpha + (alpha < 1 ? 2.0 : -1.0) / 3, c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    double x = draws.normal(), root = 1 + c * x, v = root * root * root;
    if (root <= 0)
      continue;
    double u = draws.uniform();
    if (u < 1 - 0.0331 * (x * x) * (x * x) || std::log(u) < x * x / 2 + d * (1 - v + std::log(v)))
      return d * v * (alpha < 1 ? std::pow(draws.uniform(), 1 / alpha) : 1);
  }
}

/// How far log(k!) is from Stirling's formula.
double stirlingError(double k) {
  if (k <= 9) {
    double next = std::floor(k) + 1;
    return std::log(std::tgamma(next) / std::sqrt(2 * std::numbers::pi)) -
           (next - 0.5) * std::log(next) + next;
  }
  double square = (k + 1) * (k + 1);
  return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / square) / square) / (k + 1);
}

/// Hörmann's transformed rejection with squeeze (1993), for n * p >= 10 and p <= 1/2.
double binomialByRejection(Draws draws, double n, double p) {
  double spread = std::sqrt(n * p * (1 - p)), odds = p / (1 - p), mode = std::floor((n + 1) * p);
  double b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * p;
  while (true) {
    double u = draws.uniform() - 0.5, v = draws.uniform(), edge = 0.5 - std::abs(u);
    double k = std::floor((2 * a / edge + b) * u + (n * p + 0.5));
    if (edge >= 0.07 && v <= 0.92 - 4.2 / b)
      return k;
    if (k < 0 || k > n)
      continue;
    double logRatio = (mode + 0.5) * std::log((mode + 1) / (odds * (n - mode + 1))) +
                      (n + 1) * std::log((n - mode + 1) / (n - k + 1)) +
                      (k + 0.5) * std::log(odds * (n - k + 1) / (k + 1)) + stirlingError(mode) +
                      stirlingError(n - mode) - stirlingError(k) - stirlingError(n - k);
    if (std::log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)) <= logRatio)
      return k;
  }
}

double binomial(const Call &call, int64_t position, double n, double p) {
  if (n <= 0 || p <= 0 || p >= 1)
    return n <= 0 || p <= 0 ? 0 : n;
  if (!std::isfinite(n) || std::isnan(p))
    return NAN;
  if (p > 0.5)
    return n - binomial(call, position, n, 1 - p);
  // TensorFlow computes n * p in the parameters' type, where a value just under 10 may round to 10.
  if ((call[3].dtype == DType::Float64 ? n * p : static_cast<float>(n * p)) >= 10)
    return binomialByRejection({call, static_cast<uint64_t>(position * blocksPerSample)}, n, p);
  // With few successes, it is faster to sum the geometrically distributed gaps between them.
  constexpr int64_t blocksPerRareSample = 42;
  Draws draws(call, position * blocksPerRareSample);
  double trials = 0;
  for (int64_t successes = 0;; ++successes) {
    trials += std::ceil(std::log(draws.uniform()) / std::log1p(-p));
    if (!(trials <= n))
      return static_cast<double>(successes);
  }
}

/// Knuth's product of uniform numbers for a small rate, or else Hörmann's transformed rejection.
double poisson(const Call &call, int64_t position, double rate, double) {
  Draws draws(call, position * blocksPerSample);
  if (!(rate < HUGE_VAL))
    return rate;
  if (rate < 10) {
    double least = std::exp(-rate), product = draws.uniform();
    int count = 0;
    for (; product > least; ++count)
      product *= draws.uniform();
    return count;
  }
  double b = 0.931 + 2.53 * std::sqrt(rate), a = -0.059 + 0.02483 * b;
  while (true) {
    double u = draws.uniform() - 0.5, v = draws.uniform(), edge = 0.5 - std::abs(u);
    double k = std::floor((2 * a / edge + b) * u + rate + 0.43);
    if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2))
      return k;
    if (k < 0 || (edge < 0.013 && v > edge))
      continue;
    if (std::log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)) <=
        k * std::log(rate) - rate - logGamma(k + 1))
      return k;
  }
}

/// For a distribution with one or two parameters. The stream has all of one's samples together.
KernelMaker sampler(double (*draw)(const Call &, int64_t position, double, double),
                    size_t parameters) {
  return [=](const Attributes &attributes) {
    return [=, dtype = attributes.dtype("dtype")](const Call &call) -> Results {
      std::vector<double> first = widened<double>(call[3]);
      std::vector<double> second = widened<double>(call[2 + parameters]);
      int64_t samples = scalarOf<int64_t>(call[2]), count = std::ssize(first);
      Tensor result = Tensor::allocate(dtype, {samples, count});
      std::vector<double> values(result.size());
      for (int64_t index = 0; index < std::ssize(values); ++index) {
        int64_t which = index % count;
        values[index] = draw(call, which * samples + index / count, first[which], second[which]);
      }
      narrow<double>(values, result);
      return {result};
    };
  };
}

KernelDefs samplingKernels() {
  return {
      {"TruncatedNormals", truncatedNormals},
      {"Permutation", [](const Attributes &) { return permutation; }},
      {"Gammas", sampler(gammaVariate, 1)},
      {"Binomials", sampler(binomial, 2)},
      {"Poissons", sampler(poisson, 1)},
  };
}

const KernelFamily samplingFamily(samplingKernels);

} // namespace
} // namespace headrace::host
