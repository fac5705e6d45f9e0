/// Random numbers for host kernels, whose first two inputs are a key and a counter.
#pragma once

#include "runtime/evaluator/Philox.h"
#include "runtime/host/Host.h"

#include <cmath>
#include <numbers>
#include <optional>

namespace headrace::host {

/// Each sample has this many Philox blocks reserved, so it does not depend on the other samples.
constexpr int64_t blocksPerSample = 256;

template <typename T>
std::array<T, 2> boxMuller(T first, T second) {
  T radius = std::sqrt(-2 * std::log(std::max(first, T(1e-7))));
  auto angle = static_cast<T>(2 * std::numbers::pi * second);
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

/// The stream from one block on.
class Draws {
public:
  Draws(const Call &call, uint64_t start) : generator(call[0], call[1]), next(start) {}

  uint32_t word() {
    if (used % block.size() == 0)
      block = generator[next++];
    return block[used++ % block.size()];
  }

  /// A uniform number in [0, 1).
  template <typename T>
  T fraction() {
    if constexpr (std::is_same_v<T, float>) {
      return static_cast<float>(word() & 0x7fffff) * 0x1p-23F;
    } else {
      double upper = (word() & 0xfffff) * 0x1p-20;
      return upper + word() * 0x1p-52;
    }
  }

  template <typename T>
  std::array<T, 2> pair() {
    return {fraction<T>(), fraction<T>()};
  }

  /// A uniform integer below `limit`, which is positive, from one word or from two.
  template <typename T>
  T below(T limit) {
    T biased = (limit & (limit - 1)) == 0 ? 0 : ~T() % limit + 1;
    while (true) {
      T bits = word();
      if constexpr (sizeof(T) == sizeof(uint64_t))
        bits |= T{word()} << 32;
      if (bits >= biased)
        return bits % limit;
    }
  }

  template <typename T>
  std::array<T, 2> normalPair() {
    auto [first, second] = pair<T>();
    return boxMuller(first, second);
  }

  // These give the second of a pair, and then the first.
  double uniform() { return take(spareUniform, &Draws::pair<double>); }
  double normal() { return take(spareNormal, &Draws::normalPair<double>); }

private:
  double take(std::optional<double> &spare, std::array<double, 2> (Draws::*make)()) {
    if (spare)
      return *std::exchange(spare, std::nullopt);
    std::array<double, 2> values = (this->*make)();
    spare = values[0];
    return values[1];
  }

  Philox generator;
  uint64_t next, used = 0;
  Philox::Words block{};
  std::optional<double> spareUniform, spareNormal;
};

} // namespace headrace::host
