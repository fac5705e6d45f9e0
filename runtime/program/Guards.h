/// Whether a variant fits a call, and the sizes that it then has.
#pragma once

#include "runtime/program/Messages.h"
#include "runtime/program/Program.h"

namespace headrace {

/// What a caller has said of one input.
struct Input {
  enum class Known : uint8_t { Nothing, Shape, Value };

  Known known = Known::Nothing;
  /// With only a shape known, some sizes may be `unknownSize`.
  Tensor tensor;
};

/// Whether every size of every input that the call feeds is a number.
bool hasAllSizes(std::span<const Input> inputs);

bool holds(format::Relation relation, int64_t a, int64_t b);

bool matches(const format::InputPatternT &pattern, const Input &input);

/// Whether the inputs have the ranks, sizes and values that the variant was compiled for.
bool matchesPatterns(const format::VariantT &variant, std::span<const Input> inputs);

/// The value of a size register whose size is data-dependent and has not been computed yet.
constexpr int64_t lateSize = INT64_MIN;

/// The result of a size step that combines two registers.
int64_t computeStep(const format::SizeStep &step, std::span<const int64_t> registers);

/// Fails unless the check holds.
void enforce(const format::CheckT &check, std::span<const int64_t> registers);

/// Computes a device's size registers for inputs that match the patterns. Returns false if a guard
/// fails; any other check that fails is an error. `coordinates` has the value of each `Coordinate`
/// step in order; without them the device is the first of every mesh.
bool computeSizes(const format::VariantT &variant, std::span<const Input> inputs,
                  std::vector<int64_t> &registers, std::span<const int64_t> coordinates = {});

/// Why a guard turns away inputs that match the patterns; empty if none does.
std::string whyGuarded(const format::VariantT &variant, std::span<const Input> inputs);

/// Whether the inputs match the patterns and pass the guards. Guards are taken on trust while some
/// sizes are unknown.
bool fits(const format::VariantT &variant, std::span<const Input> inputs);

} // namespace headrace
