#include "Support.h"

#include "runtime/checkpoint/Crc.h"
#include "runtime/checkpoint/Reader.h"

namespace headrace::test {
namespace {

using namespace checkpoint;
using namespace std::string_literals;
using Floats = std::vector<float>;

class Checkpoint : public FolderTest {
protected:
  Reader open(const CheckpointBuilder &builder, bool compress = false) {
    builder.write(prefix, compress);
    return Reader(prefix);
  }

  /// [[0, 1, 2], [3, 4, 5], [6, 7, 8]] as its first row and the two sides of the others.
  static CheckpointBuilder slicedMatrix() {
    CheckpointBuilder builder(2);
    builder.addSlice("m", {3, 3}, {{0, 1}, {}}, {0, 1, 2});
    builder.addSlice("m", {3, 3}, {{1, 2}, {0, 1}}, {3, 6}, 1);
    builder.addSlice("m", {3, 3}, {{1, 2}, {1, 2}}, {4, 5, 7, 8});
    return builder;
  }

  std::filesystem::path prefix = folder / "ckpt";
};

TEST(Crc, MatchesTheStandardCheckValueInAnyPieces) {
  EXPECT_EQ(Crc().add("123456789").value(), 0xe3069283);
  EXPECT_EQ(Crc().add("1234").add("").add("56789").value(), 0xe3069283);
  EXPECT_EQ(Crc().masked(), 0xa282ead8);
}

TEST(SliceKey, MatchesTensorFlow) {
  EXPECT_EQ(sliceKey("p", {{65, 65}, {0, 2}}), "\x00p\x00\x01\x01\x02\xc0\x41\xc0\x41\x80\x82"s);
  EXPECT_EQ(sliceKey("p", {{8192, 63}, {}}), "\x00p\x00\x01\x01\x02\xe0\x20\x00\xbf\x80\x7f"s);
  EXPECT_EQ(sliceKey("\x00\xff"s, {}), "\x00\x00\xff\xff\x00\x00\x01\x00"s);
}

TEST_F(Checkpoint, ReadsShardsAndBlocksWithOrWithoutSnappy) {
  CheckpointBuilder builder(2);
  builder.add("layer/flag", DType::Bool, {}, "\x01");
  builder.addFloats("layer/misaligned", {2}, {1.5, -2});
  builder.addFloats("layer/other", {1, 2}, {3, 4}, 1);
  builder.addFloats("none", {0, 4}, {}, 1);
  builder.addStrings("words", {3}, {"a", "", std::string(200, 'x')});
  for (bool compress : {false, true}) {
    Reader reader = open(builder, compress);
    EXPECT_TRUE(reader.read("layer/flag").elements<bool>()[0]);
    EXPECT_EQ(valuesOf<float>(reader.read("layer/misaligned")), (Floats{1.5, -2}));
    EXPECT_EQ(valuesOf<float>(reader.read("layer/other")), (Floats{3, 4}));
    EXPECT_EQ(reader.read("none").shape, (Shape{0, 4}));
    EXPECT_EQ(valuesOf<std::string>(reader.read("words")),
              (std::vector{"a"s, ""s, std::string(200, 'x')}));
    EXPECT_TRUE(fails([&] { reader.read("layer"); }, Fault::Model, {"'layer'", "no such"}));
  }
}

TEST_F(Checkpoint, TensorsStayInTheFileAndOutliveTheReader) {
  CheckpointBuilder builder;
  builder.addFloats("w", {2}, {1, 2});
  Tensor tensor;
  {
    Reader reader = open(builder);
    tensor = reader.read("w");
    EXPECT_EQ(tensor.data, reader.read("w").data);
  }
  EXPECT_EQ(valuesOf<float>(tensor), (Floats{1, 2}));
}

TEST_F(Checkpoint, AssemblesAnyRequestFromSlices) {
  Reader reader = open(slicedMatrix());
  EXPECT_EQ(valuesOf<float>(reader.read("m")), (Floats{0, 1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(valuesOf<float>(reader.read("m", "3 3 0,2:0,2")), (Floats{0, 1, 3, 4}));
  EXPECT_EQ(valuesOf<float>(reader.read("m", "3 3 -:2,1")), (Floats{2, 5, 8}));
  EXPECT_EQ(reader.read("m", "3 3 1,2:1,2").shape, (Shape{2, 2}));
}

TEST_F(Checkpoint, SlicesATensorThatIsStoredWhole) {
  CheckpointBuilder builder;
  builder.addStrings("s", {2, 2}, {"a", "b", "c", "d"});
  EXPECT_EQ(valuesOf<std::string>(open(builder).read("s", "2 2 -:1,1")), (std::vector{"b"s, "d"s}));
}

TEST_F(Checkpoint, RefusesRequestsThatDoNotFit) {
  Reader reader = open(slicedMatrix());
  for (const char *slice : {"3 4 -:-", "3 3 -", "3 3 2,2:-", "3 3 -1,2:-", "3 3 a:b", "3 3 1:-"})
    EXPECT_TRUE(fails([&] { reader.read("m", slice); }, Fault::Model, {slice}));
}

TEST_F(Checkpoint, RefusesSlicesWithGapsOrOverlaps) {
  CheckpointBuilder builder;
  builder.addSlice("gap", {int64_t{1} << 40}, {{0, 2}}, {1, 2});
  builder.addSlice("overlap", {4}, {{0, 2}}, {1, 2});
  builder.addSlice("overlap", {4}, {{1, 2}}, {2, 3});
  Reader reader = open(builder);
  EXPECT_TRUE(fails([&] { reader.read("gap"); }, Fault::Model, {"only 2 of"}));
  EXPECT_TRUE(fails([&] { reader.read("overlap"); }, Fault::Model, {"slices overlap"}));
}

TEST_F(Checkpoint, RefusesElementsThatContradictTheirEntry) {
  CheckpointBuilder builder;
  builder.addFloats("short", {3}, {1, 2});
  builder.add("bool", DType::Bool, {}, "\x02");
  builder.add("strings", DType::String, {int64_t{1} << 40}, "ab");
  builder.add("variant", DType::Variant, {}, "ab");
  Reader reader = open(builder);
  EXPECT_TRUE(fails([&] { reader.read("short"); }, Fault::Model, {"12 bytes"}));
  EXPECT_TRUE(fails([&] { reader.read("bool"); }, Fault::Model, {"neither 0 nor 1"}));
  EXPECT_TRUE(fails([&] { reader.read("strings"); }, Fault::Model, {"cannot hold"}));
  EXPECT_TRUE(fails([&] { reader.read("variant"); }, Fault::Unsupported, {"(variant)"}));
}

TEST_F(Checkpoint, NoticesAShortOrMissingShardAtOpen) {
  const std::string shard = "ckpt.data-00001-of-00002";
  slicedMatrix().write(prefix);
  write(shard, contentsOf(shard).substr(1));
  EXPECT_TRUE(fails([&] { Reader{prefix}; }, Fault::Model, {shard, "cut short"}));
  std::filesystem::remove(folder / shard);
  EXPECT_TRUE(fails([&] { Reader{prefix}; }, Fault::Model, {shard}));
}

TEST_F(Checkpoint, NoticesEveryDamagedByteOfDataWhenItIsRead) {
  const std::string shard = "ckpt.data-00000-of-00001";
  CheckpointBuilder builder;
  builder.addFloats("w", {2}, {1, 2});
  builder.addStrings("s", {2}, {"ab", "c"});
  builder.write(prefix);
  const std::string intact = contentsOf(shard);
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string damaged = intact;
    damaged[at] ^= 1;
    write(shard, damaged);
    Reader reader(prefix);
    EXPECT_TRUE(fails([&] { reader.read(at < 8 ? "w" : "s"); }, Fault::Model, {shard, "checksum"}));
  }
}

TEST_F(Checkpoint, NoticesADamagedIndex) {
  slicedMatrix().write(prefix);
  std::string index = contentsOf("ckpt.index");
  write("ckpt.index", index.substr(0, index.size() - 1));
  EXPECT_TRUE(fails([&] { Reader{prefix}; }, Fault::Model, {"ckpt.index", "cut short"}));
  index[10] ^= 1;
  write("ckpt.index", index);
  EXPECT_TRUE(fails([&] { Reader{prefix}; }, Fault::Model, {"ckpt.index", "checksum"}));
}

TEST_F(Checkpoint, RefusesOtherByteOrdersAndNewerVersions) {
  CheckpointBuilder builder;
  builder.moreHeader = field(2, 1);
  EXPECT_TRUE(fails([&] { open(builder); }, Fault::Unsupported, {"big-endian"}));
  builder.moreHeader = field(3, field(2, 2));
  EXPECT_TRUE(fails([&] { open(builder); }, Fault::Unsupported, {"version 2"}));
}

} // namespace
} // namespace headrace::test
