// Adds the op "Scale" from C++, and runs a model that has it: `cpp-op MODEL`.

#include <headrace/headrace.hpp>

#include <algorithm>
#include <array>
#include <cstdio>

namespace {

void scale(headrace::OpContext &op) {
  const float factor = op.attribute("factor").values<float>()[0];
  if (factor == 0)
    throw std::domain_error("nothing would be left");
  const headrace::TensorView x = op.input(0);
  std::ranges::transform(x.values<float>(), op.allocateOutput<float>(0, x.shape()).begin(),
                         [&](float value) { return value * factor; });
}

} // namespace

int main(int, char **argv) try {
  headrace::registerOp({.name = "Scale",
                        .inputs = {"x: float"},
                        .outputs = {"y: float"},
                        .attributes = {"factor: float = 2"},
                        .run = scale});
  headrace::Call call{headrace::Model(argv[1])};
  const std::array x = {1.0f, 2.0f};
  call.setInput("x", {x, std::array<int64_t, 1>{2}});
  call.run();
  for (const float value : call.output("y").values<float>())
    std::printf("%g ", value);
  return 0;
} catch (const std::exception &error) {
  std::printf("%s", error.what());
  return 1;
}
