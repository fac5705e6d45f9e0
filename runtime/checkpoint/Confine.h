#pragma once

#include <filesystem>
#include <optional>

namespace headrace::checkpoint {

/// The checkpoint prefix that a model means by `prefix`, which may be relative to `folder`. Nothing
/// if `folder` is empty, or if the checkpoint's files would lie outside it, even through a link.
std::optional<std::filesystem::path> confinePrefix(const std::filesystem::path &folder,
                                                   const std::string &prefix);

/// The file or folder that a model means by `name`, with its links followed, as far as it exists.
/// Nothing if `folder` is empty, or if that lies outside it.
std::optional<std::filesystem::path> confinePath(const std::filesystem::path &folder,
                                                 const std::string &name);

} // namespace headrace::checkpoint
