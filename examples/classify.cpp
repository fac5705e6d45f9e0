// Compiles and runs a SavedModel with libheadrace.
//
//   build/bin/classify-cpp examples/spiral/model

#include <headrace/headrace.hpp>

#include <algorithm>
#include <array>
#include <cstdio>

int main(int argc, char **argv) try {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  const headrace::Model model(argv[1]);
  headrace::Call call(model);

  const std::array points = {0.11f, 0.1f, -0.14f, 0.04f, 0.03f, -0.15f};
  const std::array<int64_t, 2> shape = {3, 2};
  call.setInput("points", {points, shape});
  call.run();

  const headrace::TensorView probabilities = call.output("probabilities");
  const int64_t arms = probabilities.shape()[1];
  for (int point = 0; point < shape[0]; ++point) {
    const std::span row = probabilities.values<float>().subspan(point * arms, arms);
    const auto best = std::ranges::max_element(row);
    std::printf("point %d is on arm %td (%.4f)\n", point, best - row.begin(), *best);
  }
  return 0;
} catch (const headrace::Error &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
