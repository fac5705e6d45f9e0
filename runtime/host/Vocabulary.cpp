#include "runtime/host/Vocabulary.h"

#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "runtime/host/NumberText.h"

namespace headrace::host {
namespace {

namespace fs = std::filesystem;

std::vector<std::string_view> linesOf(std::string_view text, int64_t limit) {
  std::vector<std::string_view> lines;
  while (!text.empty() && std::ssize(lines) != limit) {
    std::string_view line = text.substr(0, text.find('\n'));
    bool isEnded = line.size() < text.size();
    text.remove_prefix(line.size() + isEnded);
    line.remove_suffix(line.ends_with('\r'));
    if (line.empty() && isEnded)
      fail(Fault::Model, "line {} is empty", lines.size() + 1);
    if (!line.empty())
      lines.push_back(line);
  }
  if (lines.empty())
    fail(Fault::Model, "it gives no entries");
  if (std::ssize(lines) < limit)
    fail(Fault::Model, "it has {} lines; expected {}", lines.size(), limit);
  return lines;
}

std::string_view columnOf(std::string_view line, int64_t column, char delimiter) {
  if (column == VocabularyFormat::wholeLine)
    return line;
  for (int64_t passed = 0; passed < column; ++passed) {
    size_t end = line.find(delimiter);
    if (end == std::string_view::npos)
      fail(Fault::Model, "it has {} columns; expected at least {}", passed + 1, column + 1);
    line.remove_prefix(end + 1);
  }
  return line.substr(0, line.find(delimiter));
}

Tensor readColumn(std::span<const std::string_view> lines, int64_t column, DType dtype,
                  const VocabularyFormat &format) {
  Tensor tensor = Tensor::allocate(dtype, {std::ssize(lines)});
  if (column == VocabularyFormat::lineNumber) {
    if (dtype != DType::Int64)
      fail(Fault::Model, "line numbers are int64, but the table takes {}", nameOf(dtype));
    std::span<int64_t> numbers = tensor.elements<int64_t>();
    std::iota(numbers.begin(), numbers.end(), format.offset);
    return tensor;
  }
  for (int64_t row = 0; row < std::ssize(lines); ++row) {
    withContext([&] { parseInto(columnOf(lines[row], column, format.delimiter), tensor, row); },
                "line {}", row + 1);
    if (dtype == DType::Int32)
      static_cast<int32_t *>(tensor.data)[row] += format.offset;
  }
  return tensor;
}

} // namespace

fs::path pathInside(const fs::path &folder, const std::string &filename) {
  if (!folder.empty() && filename.find('\0') == std::string::npos) {
    std::error_code noFolder, noFile;
    fs::path root = fs::canonical(folder, noFolder), path = fs::canonical(root / filename, noFile);
    if (!noFolder && !noFile && std::ranges::mismatch(root, path).in1 == root.end())
      return path;
  }
  // One message for both, so that a model cannot find out which files exist elsewhere.
  fail(Fault::Model, "the vocabulary file '{}' is missing, or is outside the model's folder",
       filename.c_str());
}

Tensor readAsset(const fs::path &folder, const std::string &filename) {
  std::shared_ptr<const MappedFile> file = MappedFile::open(pathInside(folder, filename));
  return Tensor::fromBytes(DType::UInt8, {std::ssize(file->bytes())}, file->bytes(), file);
}

Tables::Contents readVocabulary(const Tables &model, const std::string &filename,
                                const VocabularyFormat &format, DType keyType, DType valueType) {
  auto asset = model.assets.find(fs::path(filename).lexically_normal());
  Tensor file = asset != model.assets.end() ? asset->second() : readAsset(model.folder, filename);
  auto read = [&] {
    std::vector<std::string_view> lines =
        linesOf({static_cast<const char *>(file.data), file.byteSize()}, format.size);
    return Tables::Contents{readColumn(lines, format.keyColumn, keyType, format),
                            readColumn(lines, format.valueColumn, valueType, format)};
  };
  return withContext(read, "the vocabulary file '{}'", filename);
}

} // namespace headrace::host
