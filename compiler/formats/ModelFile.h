#pragma once

#include "compiler/formats/SourceModel.h"

namespace headrace::formats {

/// The file that holds a model's graph.
struct ModelFile {
  std::filesystem::path path;
  SourceModel::Format format = SourceModel::Format::GraphDef;
  /// In the wire format, even if the file is text.
  std::string_view message;
  std::shared_ptr<const void> owner; ///< Keeps `message` alive.
  std::string fingerprint;           ///< Of the file's bytes.

  /// Opens `path`, the SavedModel in the folder `path`, or the one in its highest-numbered folder,
  /// as TensorFlow Serving would. If it is something else, the error says what, and what to do.
  static ModelFile open(const std::filesystem::path &path);
};

} // namespace headrace::formats
