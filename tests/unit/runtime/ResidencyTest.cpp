#include "runtime/core/Residency.h"

#include "runtime/core/File.h"
#include "runtime/core/Tensor.h"

#include <gtest/gtest.h>

#include <fcntl.h>
#include <unistd.h>

namespace headrace {
namespace {

constexpr int64_t length = 1 << 20;

bool isInThisProcess(const void *address) {
  Descriptor pages(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  uint64_t entry = 0, page = reinterpret_cast<uintptr_t>(address) / sysconf(_SC_PAGESIZE);
  EXPECT_EQ(pread(pages.get(), &entry, sizeof entry, static_cast<off_t>(page * sizeof entry)), 8);
  return entry >> 63;
}

TEST(Residency, AMappedTensorLeavesWithItsLastCopy) {
  std::filesystem::path path = testing::TempDir() + "residency" + std::to_string(getpid());
  std::string contents(length, 'x');
  writeAtomically(path, std::array{std::string_view(contents)});
  std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  std::filesystem::remove(path);

  Tensor tensor = Tensor::fromBytes(DType::UInt8, {length}, file->bytes(), file), copy = tensor;
  EXPECT_EQ(tensor.elements<char>().front(), 'x');
  tensor = {};
  EXPECT_TRUE(isInThisProcess(copy.data));
  copy = {};
  EXPECT_FALSE(isInThisProcess(file->bytes().data()));
  EXPECT_EQ(file->bytes(), contents);
}

TEST(Residency, OtherMemoryIsLeftAlone) {
  auto text = std::make_shared<std::string>(length, 'x');
  Tensor::fromBytes(DType::UInt8, {length}, *text, text);
  EXPECT_EQ(*text, std::string(length, 'x'));
}

} // namespace
} // namespace headrace
