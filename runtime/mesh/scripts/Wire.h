#pragma once

#include <cstdint>
#include <span>

namespace headrace::scripts {

/// Messages between ranks, none of which blocks. Those between two ranks with the same tag arrive
/// in the order in which they were sent. A *lane* is any small number, which names a set of
/// messages.
class Wire {
public:
  virtual ~Wire() = default;

  virtual void send(size_t lane, int64_t device, uint64_t tag, std::span<const char> bytes) = 0;
  virtual void receive(size_t lane, int64_t device, uint64_t tag, std::span<char> bytes) = 0;
  /// Whether all of the lane's messages have been sent and received.
  virtual bool isDone(size_t lane) = 0;
};

} // namespace headrace::scripts
