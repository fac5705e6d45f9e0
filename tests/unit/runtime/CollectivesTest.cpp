#include "runtime/mesh/Collectives.h"

#include "runtime/core/Error.h"
#include "runtime/evaluator/Wide.h"
#include "runtime/mesh/Team.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

namespace headrace {
namespace {

using Doubles = std::vector<double>;

/// What a result holds until a collective writes it, and a block's padding.
constexpr double junk = -77;

Tensor tensorOf(DType dtype, const Shape &shape, const Doubles &numbers) {
  Tensor tensor = Tensor::allocate(dtype, shape);
  narrow<double>(numbers, tensor);
  return tensor;
}

Tensor vectorOf(const Doubles &numbers, DType dtype = DType::Float32) {
  return tensorOf(dtype, {std::ssize(numbers)}, numbers);
}

/// Has `value(index)` at each index.
Tensor generate(const Shape &shape, const std::function<double(Shape)> &value) {
  Doubles numbers;
  for (int64_t flat = 0; flat < elementCount(shape); ++flat) {
    Shape index(shape.size());
    for (int64_t dim = std::ssize(shape), rest = flat; dim-- > 0; rest /= shape[dim])
      index[dim] = rest % shape[dim];
    numbers.push_back(value(index));
  }
  return tensorOf(DType::Float32, shape, numbers);
}

Tensor junkOf(const Shape &shape) {
  return generate(shape, [](const Shape &) { return junk; });
}

/// A different number for each index inside `shape`, and `outside` for the rest.
double elementAt(const Shape &shape, const Shape &index, double outside) {
  int64_t flat = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (index[dim] < 0 || index[dim] >= shape[dim])
      return outside;
    flat = flat * shape[dim] + index[dim];
  }
  return static_cast<double>(flat + 1);
}

/// One device of a team, and all the others.
struct Device : Collectives {
  explicit Device(Transport &transport)
      : Collectives(transport), everyone{std::vector<int64_t>(transport.deviceCount()),
                                         static_cast<size_t>(transport.device())} {
    std::iota(everyone.members.begin(), everyone.members.end(), 0);
  }

  Group everyone;
};

/// Threads complete a collective as they start it, so `work` need not finish its last one.
void onDevices(int64_t devices, const std::function<void(Device &, int64_t)> &work) {
  Team team(devices);
  std::vector<Device> all;
  all.reserve(devices);
  for (int64_t device = 0; device < devices; ++device)
    all.emplace_back(team.transportOf(device));
  team.run([&](int64_t device) { work(all[device], device); });
}

/// Device d gives `operands[d]`. Also checks that all get the same bits.
Doubles reduced(Function function, DType dtype, const std::vector<Doubles> &operands) {
  std::vector<Tensor> results(operands.size());
  onDevices(std::ssize(operands), [&](Device &collectives, int64_t device) {
    Tensor operand = vectorOf(operands[device], dtype);
    results[device] = Tensor::zeros(dtype, operand.shape);
    collectives.allReduce(collectives.everyone, function, {&operand, 1}, {&results[device], 1});
  });
  for (const Tensor &result : results)
    EXPECT_EQ(std::memcmp(result.data, results[0].data, result.byteSize()), 0);
  return widened<double>(results[0]);
}

TEST(AllReduce, AppliesEachFunctionToEachType) {
  using enum DType;
  std::vector<Doubles> operands = {{1, 6, 3}, {3, 2, 7}, {5, 3, 2}};
  for (DType dtype : {Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, BFloat16,
                      Float32, Float64, Complex64, Complex128}) {
    SCOPED_TRACE(nameOf(dtype));
    EXPECT_EQ(reduced(Function::Add, dtype, operands), (Doubles{9, 11, 12}));
    EXPECT_EQ(reduced(Function::Mul, dtype, operands), (Doubles{15, 36, 42}));
    if (isIn(dtype, Reals)) {
      EXPECT_EQ(reduced(Function::Max, dtype, operands), (Doubles{5, 6, 7}));
      EXPECT_EQ(reduced(Function::Min, dtype, operands), (Doubles{1, 2, 2}));
    }
    if (isIn(dtype, Ints)) {
      EXPECT_EQ(reduced(Function::And, dtype, operands), (Doubles{1, 2, 2}));
      EXPECT_EQ(reduced(Function::Or, dtype, operands), (Doubles{7, 7, 7}));
    }
  }
  EXPECT_EQ(reduced(Function::And, Bool, {{0, 1, 1}, {0, 0, 1}}), (Doubles{0, 0, 1}));
  EXPECT_EQ(reduced(Function::Or, Bool, {{0, 1, 1}, {0, 0, 1}}), (Doubles{0, 1, 1}));
  EXPECT_EQ(reduced(Function::Max, Int8, {{-1}, {1}}), Doubles{1});
  EXPECT_EQ(reduced(Function::Max, UInt8, {{255}, {1}}), Doubles{255});
  EXPECT_THROW(reduced(Function::And, Float32, operands), Error);
}

TEST(AllReduce, KeepsANaNFromAnyMember) {
  for (Function function : {Function::Max, Function::Min})
    for (double number : reduced(function, DType::Float32, {{NAN, 1, 1}, {2, NAN, 2}, {0, 0, NAN}}))
      EXPECT_TRUE(std::isnan(number));
}

TEST(AllReduce, SumsAsATreeHoweverItIsSplit) {
  // From left to right this would be 3, and from right to left 1.
  for (size_t size : {1, 10'001})
    EXPECT_EQ(
        reduced(Function::Add, DType::Float32,
                {Doubles(size, 1), Doubles(size, 1e9), Doubles(size, -1e9), Doubles(size, 3)}),
        Doubles(size, 0));
}

TEST(AllReduce, TakesSeveralOperandsAlongOneAxis) {
  Mesh mesh = Mesh::parse("|x=2,y=3|5,3,1,0,2,4");
  for (int64_t longest : {7, 9001})
    onDevices(6, [&](Device &collectives, int64_t device) {
      Group group{mesh.groupOf(device, std::array{1}), size_t(mesh.coordinateOf(device, 1))};
      std::vector<Tensor> operands, results;
      std::vector<Doubles> expected;
      for (auto [size, dtype] : {std::pair{int64_t{3}, DType::Int16},
                                 {0, DType::Float32},
                                 {longest, DType::Float64},
                                 {longest + 2, DType::Int32}}) {
        Doubles own, &sums = expected.emplace_back();
        for (int64_t i = 0; i < size; ++i) {
          own.push_back(double(i + device));
          sums.push_back(double(3 * i + (device % 2 ? 9 : 6)));
        }
        operands.push_back(vectorOf(own, dtype));
        results.push_back(Tensor::zeros(dtype, {size}));
      }
      collectives.allReduce(group, Function::Add, operands, results);
      for (size_t i = 0; i < results.size(); ++i)
        EXPECT_EQ(widened<double>(results[i]), expected[i]);
    });
}

TEST(ReduceScatter, GivesEachMemberItsBlockAndZeroPadding) {
  for (const Shape &shape : {Shape{5, 3, 2}, Shape{1, 9, 4}, Shape{3, 0, 2}})
    for (int32_t dim = 0; dim < 3; ++dim)
      onDevices(4, [&](Device &collectives, int64_t device) {
        Shape block = shape;
        block[dim] = (shape[dim] + 3) / 4;
        Tensor operand = generate(
            shape, [&](const Shape &index) { return elementAt(shape, index, 0) * double(device); });
        Tensor result = junkOf(block), expected = generate(block, [&](Shape index) {
                                         index[dim] += device * block[dim];
                                         return elementAt(shape, index, 0) * 6;
                                       });
        collectives.reduceScatter(collectives.everyone, Function::Add, operand, result,
                                  {.targetDim = dim, .step = block[dim]});
        EXPECT_EQ(widened<double>(result), widened<double>(expected));
      });
}

/// Each member's result has `extent` elements in the target dimension.
void checkExchange(int64_t devices, const Shape &whole, const Redistribution &how, int64_t extent,
                   bool fetches = false) {
  onDevices(devices, [&](Device &collectives, int64_t device) {
    Shape block = whole, window = whole;
    block[how.sourceDim] = (how.size + devices - 1) / devices;
    window[how.targetDim] = extent;
    Tensor operand = generate(block, [&](Shape index) {
      index[how.sourceDim] += device * block[how.sourceDim];
      return elementAt(whole, index, junk);
    });
    Tensor expected = generate(window, [&](Shape index) {
      index[how.targetDim] += device * how.step + how.offset;
      return fetches && device != 0 ? junk : elementAt(whole, index, 0);
    });
    Tensor result = junkOf(window);
    collectives.exchangeBlocks(collectives.everyone, operand, result, how, fetches);
    EXPECT_EQ(widened<double>(result), widened<double>(expected))
        << "device " << device << " of " << devices << ", " << describe(whole) << " from "
        << how.sourceDim << " to " << how.targetDim;
  });
}

TEST(ExchangeBlocks, GathersUnevenBlocks) {
  checkExchange(4, {2, 5, 3}, {1, 5, 1}, 5);
  checkExchange(3, {1}, {0, 1, 0}, 1);
  checkExchange(2, {0, 3}, {1, 3, 1}, 3);
}

TEST(ExchangeBlocks, FetchesOnlyForTheCaller) { checkExchange(3, {7, 2}, {0, 7, 0}, 7, true); }

TEST(ExchangeBlocks, MovesAnAxisToAnotherDimension) {
  checkExchange(3, {2, 7, 3, 4, 2}, {1, 7, 3, 2}, 2);
  checkExchange(3, {2, 7, 3, 4, 2}, {3, 4, 1, 3}, 3);
}

TEST(ExchangeBlocks, TakesAHaloFromBeyondTheNextDevice) {
  checkExchange(4, {2, 7, 3}, {1, 7, 1, 2, -3}, 8);
}

TEST(ExchangeBlocks, FillsRandomWindows) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  auto below = [&](int64_t limit) { return static_cast<int32_t>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    Shape whole(1 + below(4));
    for (int64_t &size : whole)
      size = below(7);
    int32_t source = below(std::ssize(whole)), target = below(std::ssize(whole));
    checkExchange(1 + below(4), whole, {source, whole[source], target, below(4), below(9) - 4},
                  below(8));
  }
}

Tensor stringsOf(const Tensor &numbers) {
  Tensor strings = Tensor::allocate(DType::String, numbers.shape);
  for (size_t index = 0; double number : widened<double>(numbers))
    strings.elements<std::string>()[index++] = std::string(size_t(std::abs(number)), '\0');
  return strings;
}

std::vector<std::string> textsOf(const Tensor &strings) {
  return {strings.elements<std::string>().begin(), strings.elements<std::string>().end()};
}

TEST(ExchangeBlocks, GathersStrings) {
  onDevices(4, [](Device &collectives, int64_t device) {
    Shape whole = {2, 5};
    Tensor block = stringsOf(generate({2, 2}, [&](Shape index) {
      index[1] += 2 * device;
      return elementAt(whole, index, junk);
    }));
    Tensor result = stringsOf(junkOf(whole));
    collectives.exchangeBlocks(collectives.everyone, block, result, {1, 5, 1});
    EXPECT_EQ(textsOf(result), textsOf(stringsOf(generate(whole, [&](const Shape &index) {
                return elementAt(whole, index, 0);
              }))));
  });
}

TEST(Transfer, GivesEachTargetItsBlockOfNumbersOrStrings) {
  std::vector meshes = {Mesh::parse("|x=2,y=2|3,1,5,2"), Mesh::parse("|x=3,y=1|0,1,4")};
  Shape whole = {5, 2, 4};
  std::array layouts = {"unsharded,unsharded,unsharded", "x,unsharded,unsharded", "y,unsharded,x",
                        "unsharded,unsharded,y+x"};
  onDevices(6, [&](Device &collectives, int64_t device) {
    auto blockOf = [&](const Layout &layout) {
      const Mesh &mesh = meshes[layout.mesh];
      Shape shape = layout.blockShape(whole, mesh);
      return generate(shape, [&](Shape index) {
        for (size_t dim = 0; dim < index.size(); ++dim)
          index[dim] += shape[dim] * mesh.coordinateOf(device, layout.axes[dim]);
        return mesh.contains(device) ? elementAt(whole, index, 0) : junk;
      });
    };
    for (size_t trial = 0; trial < 32; ++trial) {
      int32_t source = trial / 16;
      Layout from = Layout::parse(layouts[trial % 4], meshes, source);
      Layout to = Layout::parse(layouts[trial / 4 % 4], meshes, 1 - source);
      Crossing crossing(from, to, meshes[to.mesh].devices, meshes, device);
      Tensor operand = blockOf(from), wanted = blockOf(to), result = junkOf(wanted.shape);
      Tensor strings = stringsOf(result);
      for (const auto &[sent, received] :
           {std::pair{operand, result}, {stringsOf(operand), strings}}) {
        if (crossing.takesPart())
          collectives.transfer(crossing, sent, received);
        else
          collectives.skip();
        collectives.finish();
      }
      EXPECT_EQ(widened<double>(result), widened<double>(wanted)) << trial << " on " << device;
      EXPECT_EQ(textsOf(strings), textsOf(stringsOf(wanted))) << trial << " on " << device;
    }
  });
}

TEST(Transfer, PrefersTheDevicesOwnCopyAndSpreadsTheRest) {
  std::vector meshes = {Mesh::parse("|x=2|0,1"), Mesh::parse("|x=5|1,2,3,4,5")};
  auto groupOf = [&](int64_t device) {
    return Crossing({0}, {1}, meshes[1].devices, meshes, device).group.members;
  };
  EXPECT_EQ(groupOf(0), (std::vector<int64_t>{0, 3, 5}));
  EXPECT_EQ(groupOf(1), (std::vector<int64_t>{1, 2, 4}));
  EXPECT_EQ(groupOf(4), groupOf(1));
  EXPECT_TRUE(groupOf(6).empty());
}

TEST(Lookup, GivesTheRowsOfAnyMemberAndZerosForNegativeNumbers) {
  onDevices(3, [](Device &collectives, int64_t device) {
    Tensor block = generate({4, 2}, [&](Shape index) {
      index[0] += 4 * device;
      return elementAt({11, 2}, index, junk);
    });
    Doubles named = {10, double(device), -1, 5, 5, double(9 - device)};
    Tensor result = junkOf({2, 3, 2});
    collectives.lookUp(collectives.everyone, 4, block, tensorOf(DType::Int64, {2, 3}, named),
                       result);
    EXPECT_EQ(widened<double>(result), widened<double>(generate({6, 2}, [&](const Shape &index) {
                return elementAt({11, 2}, {int64_t(named[index[0]]), index[1]}, 0);
              })));
  });
}

TEST(Route, BringsEachRowToItsOwnerInTheMembersOrder) {
  std::vector<Doubles> named = {{5, 0, 4}, {-1, 5, 7}},
                       numbers = {{0, -1, -1, -1, -1, -1}, {1, 0, 1, 3, -1, -1}};
  std::vector<Doubles> rows = {{2}, {1, 3, 12, 13}};
  onDevices(2, [&](Device &collectives, int64_t device) {
    double first = 10 * device + 1;
    Tensor arrivedNumbers = Tensor::zeros(DType::Int64, {6}), arrivedRows = junkOf({6});
    collectives.route(collectives.everyone, 4, vectorOf(named[device], DType::Int64),
                      vectorOf({first, first + 1, first + 2}), arrivedNumbers, arrivedRows);
    EXPECT_EQ(widened<double>(arrivedNumbers), numbers[device]);
    Doubles arrived = widened<double>(arrivedRows);
    arrived.resize(rows[device].size());
    EXPECT_EQ(arrived, rows[device]);
  });
}

TEST(Collectives, ShareSizesAfterOneThatSomeDevicesSkipped) {
  onDevices(3, [](Device &collectives, int64_t device) {
    Tensor operand = vectorOf(Doubles(9000, 4)), result = junkOf({9000});
    Group pair = Group::of({1, 2}, device), all = Group::of({2, 0, 1}, device);
    if (device == 0)
      collectives.skip();
    else
      collectives.allReduce(pair, Function::Add, {&operand, 1}, {&result, 1});
    collectives.finish();
    std::array<int64_t, 2> sizes = {device, int64_t(result.elements<float>().back())};
    collectives.share(all, sizes);
    EXPECT_EQ(sizes, (std::array<int64_t, 2>{2, 8}));
  });
}

TEST(Collectives, RefuseOperandsOfDifferentSizes) {
  EXPECT_THROW(reduced(Function::Add, DType::Float32, {{1, 2}, {1, 2, 3}}), Error);
}

} // namespace
} // namespace headrace
