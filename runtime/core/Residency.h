/// Keeps what has been read from mapped files out of the process's resident memory.
#pragma once

#include <memory>
#include <string_view>

namespace headrace {

/// Drops the pages of some bytes of a `MappedFile`, until they are read again.
void evict(std::string_view mapped);

/// An owner for `bytes` that holds `owner`. If that is a `MappedFile`, the bytes are evicted when
/// the result is let go, so a weight that has been packed does not take memory twice.
std::shared_ptr<const void> borrow(std::string_view bytes, std::shared_ptr<const void> owner);

/// The deleter of every `MappedFile`, by which `borrow` knows one.
struct Unmap {
  void operator()(const class MappedFile *file) const;
};

} // namespace headrace
