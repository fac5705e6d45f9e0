// Trains the classifier from export.py to tell three rings apart, and saves a checkpoint.
//
//   build/bin/train-cpp build/rings build/rings-run/step-500

#include <headrace/headrace.hpp>

#include <array>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <random>

namespace {

constexpr int64_t batch = 64, rings = 3;
constexpr int steps = 500;

void train(const headrace::Model &model) {
  std::array<float, 2 * batch> points{};
  std::array<int32_t, batch> labels{};
  // The inputs are not copied, so binding them once is enough.
  headrace::Call call(model, "train");
  call.setInput("points", {points, std::array<int64_t, 2>{batch, 2}});
  call.setInput("labels", {labels, std::array{batch}});

  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): each run trains alike.
  std::uniform_real_distribution<float> angles(0, 2 * std::numbers::pi_v<float>);
  std::normal_distribution<float> noise(0, 0.08f);
  for (int step = 0; step < steps; ++step) {
    for (int64_t i = 0; i < batch; ++i) {
      labels[i] = static_cast<int32_t>(random() % rings);
      const float radius = 0.5f * static_cast<float>(labels[i] + 1) + noise(random);
      const float angle = angles(random);
      points[2 * i] = radius * std::cos(angle);
      points[2 * i + 1] = radius * std::sin(angle);
    }
    call.run();
    if (step % 100 == 0 || step == steps - 1)
      std::printf("step %3d: loss %.4f\n", step, call.output("loss").values<float>()[0]);
  }
}

/// A point on each ring, and one between the first two.
void predict(const headrace::Model &model) {
  constexpr int64_t count = 4;
  const std::array<float, 2 * count> probes = {0.3f, 0.4f, -1, 0, 0, 1.5f, 0.53f, -0.53f};
  headrace::Call call(model);
  call.setInput("points", {probes, std::array<int64_t, 2>{count, 2}});
  call.run();
  const std::span probabilities = call.output("probabilities").values<float>();
  for (int64_t i = 0; i < count; ++i) {
    std::printf("(%5.2f, %5.2f):", probes[2 * i], probes[2 * i + 1]);
    for (const float probability : probabilities.subspan(i * rings, rings))
      std::printf(" %.6f", probability);
    std::printf("\n");
  }
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s MODEL CHECKPOINT_PREFIX\n", argv[0]);
    return 2;
  }
  const headrace::Model model(argv[1]);
  train(model);
  model.saveCheckpoint(argv[2]);
  predict(model);
  return 0;
} catch (const headrace::Error &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
