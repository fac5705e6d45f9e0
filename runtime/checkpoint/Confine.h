#pragma once

#include <filesystem>
#include <optional>

namespace headrace::checkpoint {

/// The checkpoint prefix that a model means by `prefix`, which may be relative to `folder`. Nothing
/// if `folder` is empty, or if the checkpoint's files would lie outside it, even through a link.
std::optional<std::filesystem::path> confinePrefix(const std::filesystem::path &folder,
                                                   const std::string &prefix);

} // namespace headrace::checkpoint
