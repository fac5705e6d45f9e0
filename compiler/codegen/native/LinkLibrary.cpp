#include "compiler/codegen/native/Native.h"
#include "runtime/core/Error.h"
#include "runtime/core/File.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>

LLD_HAS_DRIVER(elf)

namespace headrace {
namespace {

namespace fs = std::filesystem;

/// The system library that has a function which kernels may call; empty for any other.
StringRef libraryOf(StringRef symbol) {
  constexpr StringLiteral math[] = {
      "acos",  "acosh", "asin",      "asinh", "atan",   "atan2", "atanh", "ceil", "cos",   "cosh",
      "erf",   "erfc",  "exp",       "exp2",  "exp10",  "expm1", "floor", "fmod", "ldexp", "log",
      "log1p", "pow",   "roundeven", "sin",   "sincos", "sinh",  "tan",   "tanh"};
  if (llvm::is_contained(math, symbol) ||
      (symbol.ends_with("f") && llvm::is_contained(math, symbol.drop_back())))
    return "libm.so.6";
  if (llvm::is_contained({"memset", "memcpy", "memmove"}, symbol))
    return "libc.so.6";
  return llvm::is_contained({"__extendhfsf2", "__truncsfhf2"}, symbol) ? "libgcc_s.so.1" : "";
}

void collectLibraries(StringRef object, std::set<std::string> &libraries) {
  auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "kernels"}));
  for (const llvm::object::SymbolRef &symbol : file->symbols()) {
    StringRef name = llvm::cantFail(symbol.getName());
    if (!(llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) ||
        name.empty())
      continue;
    if (libraryOf(name).empty())
      fail(Fault::Internal, "a kernel calls '{}', which the runtime does not provide", name.str());
    libraries.insert(libraryOf(name).str());
  }
}

std::string writeFile(const fs::path &path, std::string_view bytes) {
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush))
    fail(Fault::System, "cannot write '{}'", path.string());
  return path;
}

void link(const Target &target, const fs::path &output, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"ld.lld", "-shared", "--threads=1", "--no-mmap-output-file",
                                       "-m", target.isArm() ? "aarch64linux" : "elf_x86_64", "-z",
                                       "noexecstack", "-o", output});
  SmallVector<const char *> words =
      llvm::map_to_vector(arguments, [](const std::string &word) { return word.c_str(); });
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  std::lock_guard lock(llvmGlobals());
  if (lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    fail(Fault::System, "cannot link the kernels: {}", messages);
}

} // namespace

std::shared_mutex &llvmGlobals() {
  static std::shared_mutex mutex;
  return mutex;
}

std::vector<uint8_t> linkLibrary(ArrayRef<std::string> objects, const Target &target) {
  SmallString<128> created;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("headrace", created))
    fail(Fault::System, "cannot make a temporary folder for the linker: {}", error.message());
  fs::path folder = created.c_str();
  llvm::scope_exit cleanUp([&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  });

  std::vector<std::string> inputs;
  std::set<std::string> libraries;
  for (const std::string &object : objects) {
    inputs.push_back(writeFile(folder / fmt::format("{}.o", inputs.size()), object));
    collectLibraries(object, libraries);
  }
  // An empty library of the same name makes the loader bring in the real one, and needs no
  // development files on this machine.
  for (const std::string &library : libraries) {
    link(target, folder / library,
         {"-soname", library, "--format=binary", writeFile(folder / "empty", "")});
    inputs.push_back(folder / library);
  }
  link(target, folder / "kernels.so", inputs);
  std::shared_ptr<const MappedFile> library = MappedFile::open(folder / "kernels.so");
  return {library->bytes().begin(), library->bytes().end()};
}

} // namespace headrace
