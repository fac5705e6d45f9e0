#pragma once

// What differs between protobuf 21, which Debian 12 has, and later versions.

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/util/json_util.h>

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#else
#include <absl/log/globals.h>
#endif

namespace headrace::server {

/// Protobuf would log a line for each malformed request.
inline void silenceProtobuf() {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler(nullptr);
#else
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#endif
}

/// Has JSON spell out the fields that hold their default values.
inline void printDefaults(google::protobuf::util::JsonPrintOptions &style) {
#if GOOGLE_PROTOBUF_VERSION < 5026000
  style.always_print_primitive_fields = true;
#else
  style.always_print_fields_with_no_presence = true;
#endif
}

/// Takes the errors of the parser of text. Lines and columns count from 0.
class TextErrors : public google::protobuf::io::ErrorCollector {
  virtual void add(int line, int column, std::string_view message) = 0;

#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string &message) final {
    add(line, column, message);
  }
#else
  void RecordError(int line, int column, absl::string_view message) final {
    add(line, column, message);
  }
#endif
};

} // namespace headrace::server
