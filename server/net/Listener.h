#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace headrace::server {

/// Accepts TCP connections on one port, on a thread of its own.
class Listener {
public:
  /// Binds at once, and throws if it cannot. An empty `host` means loopback.
  Listener(const std::string &host, int port);
  Listener(const Listener &) = delete;
  Listener &operator=(const Listener &) = delete;
  /// Accepts the connections that are waiting, and closes the port.
  ~Listener();

  /// As a client would write it: "127.0.0.1:8501".
  const std::string &address() const { return name; }

  /// Gets a connection's socket to own, which does not block and sends without delay, and the
  /// socket that accepted it.
  using Take = std::function<void(int socket, int listener)>;
  void start(Take take);

private:
  void acceptUntilClosed(const Take &take) const;

  std::string name;
  std::vector<int> sockets;
  int closing = -1; ///< An eventfd.
  std::thread thread;
};

} // namespace headrace::server
