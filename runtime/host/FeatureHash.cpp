#include "runtime/host/FeatureHash.h"

#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"

#include <farmhash.h>

#include <bit>

namespace headrace::host {
namespace {

uint64_t bucketCount(const Attributes &attributes) {
  int64_t count = attributes.integer("num_buckets");
  if (count < 1)
    fail(Fault::Model, "it has {} buckets; expected at least one", count);
  return count;
}

Kernel fastBuckets(const Attributes &attributes) {
  return forEachString(DType::Int64, [buckets = bucketCount(attributes)](std::string_view text) {
    return static_cast<int64_t>(fastHash(text) % buckets);
  });
}

Kernel strongBuckets(const Attributes &attributes) {
  const std::vector<int64_t> &given = attributes.integers("key");
  if (given.size() != 2)
    fail(Fault::Model, "its key has {} numbers; expected two", given.size());
  std::array key = {static_cast<uint64_t>(given[0]), static_cast<uint64_t>(given[1])};
  return forEachString(DType::Int64,
                       [key, buckets = bucketCount(attributes)](std::string_view text) {
                         return static_cast<int64_t>(strongHash(key, text) % buckets);
                       });
}

/// MurmurHash64A, with TensorFlow's seed.
uint64_t oldestHash(std::string_view bytes) {
  constexpr uint64_t multiplier = 0xc6a4a7935bd1e995, seed = 0xdecafcaffe;
  auto spread = [](uint64_t bits) { return bits ^ bits >> 47; };
  uint64_t hash = seed ^ bytes.size() * multiplier;
  for (size_t offset = 0; offset < bytes.size(); offset += 8) {
    uint64_t word = 0;
    if (bytes.copy(reinterpret_cast<char *>(&word), 8, offset) == 8)
      word = spread(word * multiplier) * multiplier;
    hash = (hash ^ word) * multiplier;
  }
  return spread(spread(hash) * multiplier);
}

Kernel oldestBuckets(const Attributes &attributes) {
  return forEachString(DType::Int64, [buckets = bucketCount(attributes)](std::string_view text) {
    return static_cast<int64_t>(oldestHash(text) % buckets);
  });
}

/// The hash of each row's bytes. A row of several strings counts as the bytes of their hashes.
std::vector<Tensor> fingerprintRows(const Call &call) {
  if (scalarOf<std::string>(call[1]) != "farmhash64")
    fail(Fault::Run, "the method is '{}'; expected farmhash64", scalarOf<std::string>(call[1]));
  bool hasStrings = call[0].dtype == DType::String;
  Tensor rows = hasStrings ? mapStrings(call[0], DType::UInt64, fastHash) : call[0];
  Tensor hashes = Tensor::allocate(DType::UInt8, {rows.shape[0], sizeof(uint64_t)});
  size_t bytes = rowWidth(rows) * sizeOf(rows.dtype);
  if (hasStrings && bytes == sizeof(uint64_t))
    hashes.copyFrom(rows.data);
  else
    for (int64_t row = 0; row < rows.shape[0]; ++row)
      static_cast<uint64_t *>(hashes.data)[row] =
          fastHash({static_cast<const char *>(rows.data) + row * bytes, bytes});
  return {hashes};
}

KernelDefs hashKernels() {
  return {{"StringToHashBucketFast", fastBuckets},
          {"StringToHashBucketStrong", strongBuckets},
          {"StringToHashBucket", oldestBuckets},
          {"Fingerprint", always(fingerprintRows)}};
}

const KernelFamily hashFamily(hashKernels);

} // namespace

uint64_t fastHash(std::string_view bytes) {
  return util::Fingerprint64(bytes.data(), bytes.size());
}

uint64_t strongHash(std::array<uint64_t, 2> key, std::string_view bytes) {
  uint64_t a = key[0] ^ 0x736f6d6570736575, b = key[1] ^ 0x646f72616e646f6d;
  uint64_t c = key[0] ^ 0x6c7967656e657261, d = key[1] ^ 0x7465646279746573;
  auto mix = [&](int rounds) {
    for (; rounds > 0; --rounds) {
      a += b, b = std::rotl(b, 13) ^ a, a = std::rotl(a, 32);
      c += d, d = std::rotl(d, 16) ^ c;
      a += d, d = std::rotl(d, 21) ^ a;
      c += b, b = std::rotl(b, 17) ^ c, c = std::rotl(c, 32);
    }
  };
  // The last word is the one that is not full, and has the length in its top byte.
  for (size_t offset = 0; offset <= bytes.size(); offset += 8) {
    uint64_t word = 0;
    if (bytes.copy(reinterpret_cast<char *>(&word), 8, offset) < 8)
      word |= bytes.size() << 56;
    d ^= word;
    mix(2);
    a ^= word;
  }
  c ^= 0xff;
  mix(4);
  return a ^ b ^ c ^ d;
}

uint64_t combineHashes(uint64_t first, uint64_t second) {
  constexpr uint64_t multiplier = 0xc6a4a7935bd1e995; // MurmurHash2's
  auto spread = [](uint64_t bits) { return bits ^ bits >> 47; };
  uint64_t both = first ^ multiplier ^ spread(second * multiplier) * multiplier;
  return spread(spread(both * multiplier) * multiplier);
}

} // namespace headrace::host
