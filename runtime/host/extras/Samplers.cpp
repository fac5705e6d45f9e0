// Samplers that go through one stream in order: truncated normals of any bounds, and the candidates
// of a sampled softmax. They draw what TensorFlow draws on one thread.

#include "runtime/host/Draws.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"

#include <cfloat>
#include <unordered_map>
#include <unordered_set>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

/// Standard normal numbers in [low, high], where high is positive, by rejection (Robert, 1995).
/// Each round uses whole blocks of the stream, so there may be more than `count`.
template <typename T>
std::vector<T> normalsBetween(Draws &draws, T low, T high, size_t count) {
  constexpr size_t perBlock = sizeof(Philox::Words) / sizeof(T), mostIdleRounds = 1000;
  T root = std::sqrt(low * low + 4), rate = (low + root) / 2;
  bool isWide = (low < T(-1.3) && high >= 0) || (high > T(1.3) && low <= 0);
  bool isNarrow = high - low < std::exp(T(0.5) + low * (low - root) / 4) / rate;
  std::vector<T> kept;
  for (size_t idle = 0; kept.size() < count; ++idle) {
    size_t before = kept.size();
    if (isWide) {
      for (size_t pair = 0; pair < perBlock / 2; ++pair)
        for (T z : draws.normalPair<T>())
          if (z >= low && z <= high)
            kept.push_back(z);
    } else if (isNarrow) {
      std::array<T, perBlock> proposed{};
      for (T &z : proposed)
        z = draws.fraction<T>() * (high - low) + low;
      for (T z : proposed)
        if (draws.fraction<T>() <= std::exp(((low < 0 ? 0 : low * low) - z * z) / 2))
          kept.push_back(z);
    } else {
      for (size_t pair = 0; pair < perBlock / 2; ++pair) {
        auto [first, second] = draws.pair<T>();
        T z = low - std::log(first) / rate, distance = low < rate ? rate - z : low - rate;
        if (second <= std::exp(-distance * distance / 2) && z < high)
          kept.push_back(z);
      }
    }
    if (kept.size() > before)
      idle = 0;
    else if (idle > mostIdleRounds)
      fail(Fault::Run, "found no sample between {} and {} deviations from the mean", low, high);
  }
  return kept;
}

/// After the stream come the number of samples, and the means, deviations and two bounds.
template <typename T>
Tensor drawBounded(const Call &call) {
  int64_t samples = scalarOf<int64_t>(call[2]), count = call[3].size();
  Tensor result = Tensor::allocate(call[3].dtype, {samples, count});
  std::array parameters = {widened<double>(call[3]), widened<double>(call[4]),
                           widened<double>(call[5]), widened<double>(call[6])};
  std::vector<double> values(result.size());
  Draws draws(call, 0);
  for (int64_t which = 0; which < count && samples > 0; ++which) {
    T mean = parameters[0][which], deviation = parameters[1][which];
    T low = parameters[2][which], high = parameters[3][which];
    if (!(deviation > 0 && low < high) || (std::isinf(low) && std::isinf(high)))
      fail(Fault::Run,
           "the deviation is {} and the bounds {} and {}; expected a positive one, and ascending "
           "ones of which one is finite",
           deviation, low, high);
    if (std::isinf(low) || high < mean) {
      std::swap(low, high);
      deviation = -deviation;
    }
    std::vector<T> found =
        normalsBetween<T>(draws, (low - mean) / deviation, (high - mean) / deviation, samples);
    for (int64_t sample = 0; sample < samples; ++sample)
      values[sample * count + which] = found[sample] * deviation + mean;
  }
  narrow<double>(values, result);
  return result;
}

Results boundedNormals(const Call &call) {
  return {call[3].dtype == DType::Float64 ? drawBounded<double>(call) : drawBounded<float>(call)};
}

/// A distribution over the classes below `range`.
struct Classes {
  std::function<int64_t(Draws &)> draw;
  std::function<float(int64_t)> probability;
  int64_t possible; ///< How many can be drawn.
};

Classes uniformClasses(const Attributes &, int64_t range) {
  return {[range](Draws &draws) -> int64_t { return draws.below<uint64_t>(range); },
          [range](int64_t) { return static_cast<float>(1.0 / static_cast<double>(range)); }, range};
}

Classes zipfClasses(const Attributes &, int64_t range) {
  double logRange = std::log1p(range);
  return {[=](Draws &draws) {
            auto drawn = static_cast<uint64_t>(std::exp(draws.fraction<double>() * logRange));
            return static_cast<int64_t>((drawn - 1) % range);
          },
          [=](int64_t id) {
            auto x = static_cast<double>(id);
            return static_cast<float>(std::log((x + 2) / (x + 1)) / logRange);
          },
          range};
}

/// Walker's alias method: a uniform class stands with some probability, or else gives way to its
/// alias.
Classes weightedClasses(const Attributes &attributes, int64_t range) {
  if (!attributes.text("vocab_file").empty())
    fail(Fault::Unsupported, "its weights are in a file; give them as 'unigrams' instead");
  int64_t shards = attributes.integer("num_shards"), shard = attributes.integer("shard");
  int64_t reserved = attributes.integer("num_reserved_ids");
  if (shard < 0 || shard >= shards || reserved < 0 || range > INT32_MAX)
    fail(Fault::Model, "it has the shard {} of {}, and {} reserved ids", shard, shards, reserved);
  // Each takes memory, though the model holds nothing for it.
  constexpr int64_t mostReserved = 1 << 20;
  if (reserved > mostReserved)
    fail(Fault::Unsupported, "it reserves {} ids; the most is {}", reserved, mostReserved);
  std::vector<float> weights(reserved / shards + (shard < reserved % shards));
  float total = 0;
  auto distortion = static_cast<float>(attributes.real("distortion"));
  for (int64_t id = std::ssize(weights); double count : attributes.reals("unigrams"))
    if (id++ % shards == shard)
      total += weights.emplace_back(std::pow(static_cast<float>(count), distortion));
  if (std::ssize(weights) != range || !(total > 0 && total < HUGE_VALF) ||
      std::ranges::min(weights) < 0)
    fail(Fault::Model, "it has {} weights that add up to {}; expected {}, and none negative",
         weights.size(), total, range);

  double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<double> shares;
  std::vector<int64_t> aliases = firstIntegers(range), light, heavy;
  for (int64_t id = 0; id < range; ++id)
    (shares.emplace_back(weights[id] * static_cast<float>(range) / sum) < 1 ? light : heavy)
        .push_back(id);
  while (!light.empty() && !heavy.empty()) {
    int64_t taker = light.back(), giver = heavy.back();
    light.pop_back();
    heavy.pop_back();
    aliases[taker] = giver;
    ((shares[giver] -= 1 - shares[taker]) < 1 ? light : heavy).push_back(giver);
  }
  return {[=](Draws &draws) {
            float chance = draws.fraction<float>();
            int64_t id = draws.below<uint32_t>(range);
            return chance < static_cast<float>(shares[id]) ? id : aliases[id];
          },
          [=](int64_t id) { return weights[id] / total; },
          range - std::ranges::count(weights, 0.0F)};
}

/// The third input has the true classes.
KernelMaker candidates(Classes (*distribution)(const Attributes &, int64_t range)) {
  return [distribution](const Attributes &attributes) {
    int64_t range = attributes.integer("range_max"), count = attributes.integer("num_sampled");
    bool isUnique = attributes.flag("unique");
    if (range < 1 || count < 1)
      fail(Fault::Model, "cannot draw {} of {} classes", count, range);
    Classes classes = distribution(attributes, range);
    if (isUnique && count > classes.possible)
      fail(Fault::Model, "cannot draw {} different ones of {} classes", count, classes.possible);
    return [=](const Call &call) -> Results {
      Tensor drawn = Tensor::allocate(DType::Int64, {count});
      Draws draws(call, 0);
      std::unordered_set<int64_t> seen;
      // A host op cannot be cancelled. This is enough to draw every class of a Zipf distribution.
      int64_t tries = 0, mostTries = (1 << 24) + 1024 * count;
      for (int64_t &id : drawn.elements<int64_t>()) {
        do {
          if (++tries > mostTries)
            fail(Fault::Run, "some of the classes are too rare to draw {} different ones", count);
          id = classes.draw(draws);
        } while (isUnique && !seen.insert(id).second);
      }
      auto expectedCounts = [&](const Tensor &ids) {
        Tensor counts = Tensor::allocate(DType::Float32, ids.shape);
        auto *next = static_cast<float *>(counts.data);
        // The classes of a uniform distribution all have one answer.
        float known = NAN, expected = 0;
        for (int64_t id : ids.elements<int64_t>()) {
          if (id < 0 || id >= range)
            fail(Fault::Run, "the class {} is not in [0, {})", id, range);
          float p = classes.probability(id), n = static_cast<float>(tries);
          if (std::exchange(known, p) != p)
            expected = tries == count ? p * n : -std::expm1(n * std::log1p(-p));
          *next++ = expected;
        }
        return counts;
      };
      return {drawn, expectedCounts(call[2]), expectedCounts(drawn)};
    };
  };
}

/// The row of each true class that is also a candidate, that candidate's place, and a weight that
/// rules it out.
Results accidentalHits(const Call &call) {
  std::unordered_map<int64_t, int64_t> placeOf;
  for (int64_t place = 0; int64_t id : call[1].elements<int64_t>())
    placeOf[id] = place++;
  std::vector<int64_t> rows, places;
  for (int64_t entry = 0; int64_t id : call[0].elements<int64_t>()) {
    if (auto found = placeOf.find(id); found != placeOf.end()) {
      rows.push_back(entry / call[0].shape[1]);
      places.push_back(found->second);
    }
    ++entry;
  }
  return {indexVector(rows, DType::Int32), indexVector(places),
          narrowed(std::vector<double>(rows.size(), -FLT_MAX), DType::Float32, {std::ssize(rows)})};
}

KernelDefs samplerKernels() {
  return {{"BoundedNormals", always(boundedNormals)},
          {"UniformCandidates", candidates(uniformClasses)},
          {"LogUniformCandidates", candidates(zipfClasses)},
          {"FixedUnigramCandidates", candidates(weightedClasses)},
          {"ComputeAccidentalHits", always(accidentalHits)}};
}

const KernelFamily samplerFamily(samplerKernels);

} // namespace
} // namespace headrace::host
