#include "runtime/program/Guards.h"

#include "runtime/core/Error.h"

#include <algorithm>

namespace headrace {
namespace {

bool passes(const format::CheckT &check, std::span<const int64_t> registers) {
  return holds(check.relation, registers[check.a], registers[check.b]);
}

std::string messageOf(const format::CheckT &check, std::span<const int64_t> registers) {
  std::vector<int32_t> shown = {check.a, check.b};
  shown.insert(shown.end(), check.shown.begin(), check.shown.end());
  std::vector<std::string> values;
  values.reserve(shown.size());
  for (int32_t size : shown)
    values.push_back(registers[size] == lateSize ? "?" : std::to_string(registers[size]));
  if (!check.guard)
    return fillMessage(check.message, values);
  return unhandledCase +
         fillMessage(check.unhandled.empty() ? "a size is {0}" : check.unhandled, values);
}

} // namespace

int64_t computeStep(const format::SizeStep &step, std::span<const int64_t> registers) {
  int64_t a = registers[step.a()], b = registers[step.b()], result = 0;
  bool overflows = false;
  switch (step.op()) {
  case format::SizeOp::Add:
    overflows = __builtin_add_overflow(a, b, &result);
    break;
  case format::SizeOp::Mul:
    overflows = __builtin_mul_overflow(a, b, &result);
    break;
  case format::SizeOp::FloorDiv:
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
  case format::SizeOp::Min:
    return std::min(a, b);
  case format::SizeOp::Max:
    return std::max(a, b);
  default:
    return a == 1 ? b : a;
  }
  if (overflows || result == INT64_MIN)
    fail(Fault::Run, "a tensor's size overflows 64 bits for these inputs: {} {} {}", a,
         step.op() == format::SizeOp::Add ? '+' : '*', b);
  return result;
}

bool matches(const format::InputPatternT &pattern, const Input &input) {
  if (pattern.absent || input.known == Input::Known::Nothing)
    return pattern.absent && input.known == Input::Known::Nothing;
  auto sizeFits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  if (!std::ranges::equal(pattern.shape, input.tensor.shape, sizeFits))
    return false;
  return !pattern.specialized ||
         (input.known == Input::Known::Value &&
          std::ranges::equal(pattern.value, std::span(static_cast<uint8_t *>(input.tensor.data),
                                                      input.tensor.byteSize())));
}

bool hasAllSizes(std::span<const Input> inputs) {
  return std::ranges::none_of(inputs, [](const Input &input) {
    return input.known == Input::Known::Shape &&
           std::ranges::count(input.tensor.shape, unknownSize);
  });
}

bool holds(format::Relation relation, int64_t a, int64_t b) {
  switch (relation) {
  case format::Relation::Equal:
    return a == b;
  case format::Relation::NotEqual:
    return a != b;
  case format::Relation::AtMost:
    return a <= b;
  default:
    return a == b || a == 1 || b == 1;
  }
}

bool matchesPatterns(const format::VariantT &variant, std::span<const Input> inputs) {
  return std::ranges::equal(variant.inputs, inputs, [](const auto &pattern, const Input &input) {
    return matches(*pattern, input);
  });
}

void enforce(const format::CheckT &check, std::span<const int64_t> registers) {
  if (!passes(check, registers))
    throw Error(check.guard ? Fault::Unsupported : Fault::Input, messageOf(check, registers));
}

bool computeSizes(const format::VariantT &variant, std::span<const Input> inputs,
                  std::vector<int64_t> &registers, std::span<const int64_t> coordinates) {
  registers.clear();
  auto coordinate = coordinates.begin();
  for (const format::SizeStep &step : variant.sizes) {
    if (step.op() == format::SizeOp::Number)
      registers.push_back(step.a());
    else if (step.op() == format::SizeOp::Input)
      registers.push_back(inputs[step.a()].tensor.shape[step.b()]);
    else if (step.op() == format::SizeOp::Coordinate)
      registers.push_back(coordinates.empty() ? 0 : *coordinate++);
    else if (step.op() == format::SizeOp::Set || registers[step.a()] == lateSize ||
             registers[step.b()] == lateSize)
      registers.push_back(lateSize);
    else
      registers.push_back(computeStep(step, registers));
  }
  for (const auto &check : variant.checks) {
    if (check->guard && !passes(*check, registers))
      return false;
    withContext([&] { enforce(*check, registers); }, "node '{}'", check->node);
  }
  return true;
}

std::string whyGuarded(const format::VariantT &variant, std::span<const Input> inputs) {
  std::vector<int64_t> registers;
  computeSizes(variant, inputs, registers);
  for (const auto &check : variant.checks)
    if (!passes(*check, registers))
      return fmt::format("node '{}': {}", check->node, messageOf(*check, registers));
  return "";
}

bool fits(const format::VariantT &variant, std::span<const Input> inputs) {
  std::vector<int64_t> registers;
  return matchesPatterns(variant, inputs) &&
         (!hasAllSizes(inputs) || computeSizes(variant, inputs, registers));
}

} // namespace headrace
