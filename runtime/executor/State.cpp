#include "runtime/executor/State.h"

#include <random>

namespace headrace {

State::State() {
  Tensor entropy = Tensor::allocate(DType::UInt64, {2});
  std::random_device device;
  for (uint64_t &word : entropy.elements<uint64_t>())
    word = std::uniform_int_distribution<uint64_t>()(device);
  variables.emplace(entropyVariable, entropy);
}

} // namespace headrace
