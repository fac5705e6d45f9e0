// Many threads on one model: `stress MODEL THREADS CALLS [OPTION VALUE]...`. It checks every
// answer, and prints the resident memory after each tenth of the calls. test_concurrency.py makes
// the model.

#include <headrace/headrace.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <fstream>
#include <future>
#include <latch>
#include <random>

namespace {

constexpr int32_t rows = 50;
constexpr int64_t width = 96;

void expect(bool holds, const char *what) {
  if (!holds)
    throw std::logic_error(what);
}

/// The model's are small integers, so their sums are exact in any order.
float tableAt(int64_t row, int64_t k) { return static_cast<float>((row + k) % 5 - 2); }
float weightAt(int64_t k, int64_t column) { return static_cast<float>((k * 2 + column) % 7 - 3); }

std::vector<float> tabulate(int64_t height, const auto &at) {
  std::vector<float> values;
  for (int64_t index = 0; index < height * width; ++index)
    values.push_back(at(index / width, index % width));
  return values;
}

const std::vector<float> weights = tabulate(width, weightAt);
const std::vector<float> scores = tabulate(rows, [](int64_t row, int64_t column) {
  float sum = 0;
  for (int64_t k = 0; k < width; ++k)
    sum += tableAt(row, k) * weightAt(k, column);
  return std::max(sum, 0.0F);
});

template <typename Work>
void expectError(hr_error_kind kind, Work work) {
  try {
    work();
  } catch (const headrace::Error &error) {
    return expect(error.kind() == kind, error.what());
  }
  expect(false, "a bad input was taken");
}

class Caller {
public:
  Caller(headrace::Model &model, unsigned seed) : model(model), random(seed) {}

  void callOnce() {
    unsigned dice = random() % 10'000;
    if (dice < 1000) {
      count(counter);
      ++counted;
    } else if (dice < 1500) {
      misuse();
    } else if (dice < 1520) {
      useClone();
    } else {
      if (dice < 2000)
        scorer = headrace::Call(model, "score");
      else if (dice < 2005)
        model.setVariable("weights", {weights, std::array{width, width}});
      score(scorer);
    }
  }

  int64_t counted = 0;

private:
  void bindIds(headrace::Call &call) {
    ids.resize(random() % 8 == 0 ? random() % 200 : random() % 8);
    for (int32_t &id : ids)
      id = static_cast<int32_t>(random() % rows);
    shape[0] = std::ssize(ids);
    call.setInput("ids", {ids, shape});
  }

  void score(headrace::Call &call) {
    bindIds(call);
    call.run();
    std::span<const float> got = call.output("scores").values<float>();
    expect(got.size() == ids.size() * width, "the scores have another shape");
    std::vector<int64_t> even;
    for (size_t i = 0; i < ids.size(); ++i) {
      expect(std::ranges::equal(got.subspan(i * width, width),
                                std::span(scores).subspan(ids[i] * width, width)),
             "a score is wrong");
      if (ids[i] % 2 == 0)
        even.push_back(ids[i] * 10);
    }
    expect(std::ranges::equal(call.output("even").values<int64_t>(), even), "a lookup is wrong");
  }

  /// Adds one to every element of a variable, and gives what they then are.
  static int64_t count(headrace::Call &call) {
    call.run();
    std::span<const int64_t> totals = call.output("totals").values<int64_t>();
    expect(std::ranges::count(totals, totals[0]) == std::ssize(totals), "an update was torn");
    return totals[0];
  }

  void misuse() {
    bindIds(scorer);
    if (ids.empty())
      return expectError(HR_ERROR_INPUT,
                         [&] { scorer.setInput("ids", {weights, std::array{width * width}}); });
    ids[random() % ids.size()] = random() % 2 ? rows : -1;
    expectError(HR_ERROR_RUN, [&] { scorer.run(); });
  }

  void useClone() {
    const headrace::Model clone = model.clone();
    headrace::Call own(clone, "count"), scoring(clone, "score");
    const int64_t before = clone.variable("totals").view().values<int64_t>()[0];
    expect(count(own) == before + 1, "a clone shares its state");
    score(scoring);
  }

  headrace::Model &model;
  std::minstd_rand random;
  headrace::Call scorer{model, "score"}, counter{model, "count"};
  std::vector<int32_t> ids;
  std::array<int64_t, 1> shape{};
};

long residentKilobytes() {
  long size = 0, pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * 4;
}

} // namespace

int main(int argc, char **argv) try {
  headrace::Options options;
  for (int i = 4; i + 1 < argc; i += 2)
    options.set(argv[i], argv[i + 1]);
  headrace::Model model(argv[1], options);
  const int threads = std::stoi(argv[2]);
  const int64_t calls = std::stol(argv[3]);

  std::atomic<int64_t> started = 0;
  std::latch ready(threads);
  auto work = [&](unsigned seed) {
    Caller caller(model, seed);
    ready.arrive_and_wait(); // The first calls race to compile.
    for (int64_t number = 0; (number = ++started) <= calls;) {
      caller.callOnce();
      if (number % (calls / 10) == 0)
        std::printf("%ld calls, %ld kB\n", number, residentKilobytes());
    }
    return caller.counted;
  };
  std::vector<std::future<int64_t>> running;
  for (int thread = 1; thread <= threads; ++thread)
    running.push_back(std::async(std::launch::async, work, thread));
  int64_t counted = 0;
  for (std::future<int64_t> &thread : running)
    counted += thread.get();
  expect(model.variable("totals").view().values<int64_t>()[0] == counted, "an update was lost");
  std::puts("every answer was right");
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
