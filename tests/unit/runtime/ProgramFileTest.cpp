#include "runtime/program/ProgramFile.h"

#include "runtime/core/Error.h"

#include <gtest/gtest.h>

#include <unistd.h>

#include <fstream>

namespace headrace {
namespace {

// How much padding follows the tables depends on the model and the CPU, so each amount is tried.
TEST(ProgramFile, EveryWrongBitInTheHeaderIsNoticed) {
  std::filesystem::path path = testing::TempDir() + "program" + std::to_string(getpid());
  constexpr size_t headerBytes = bufferAlignment;
  for (size_t length = 1; length <= bufferAlignment; length += sizeof(flatbuffers::uoffset_t)) {
    format::ProgramT program;
    program.object_graph.assign(length, 7);
    writeProgramFile(path, program);
    ASSERT_EQ(readProgramFile(path).program->object_graph, program.object_graph);

    const std::string header(MappedFile::open(path)->bytes().substr(0, headerBytes));
    for (size_t bit = 0; bit < 8 * headerBytes; ++bit) {
      std::string damaged = header;
      damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
      std::fstream(path) << damaged;
      ASSERT_THROW(readProgramFile(path), Error) << "bit " << bit << ", length " << length;
    }
  }
  std::filesystem::remove(path);
}

} // namespace
} // namespace headrace
