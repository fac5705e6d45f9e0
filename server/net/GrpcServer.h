#pragma once

#include "server/core/Scheduler.h"
#include "server/models/Manager.h"

namespace headrace::server {

/// Serves the methods of `rpcMethods`, with gRPC's own health checks and reflection.
class GrpcServer {
public:
  /// Starts at once. It opens the Unix socket itself, if there is one.
  GrpcServer(ServerState &server, Scheduler &scheduler, Manager &manager);
  ~GrpcServer();

  /// Takes a connection's socket, which `listener` has accepted. One thread at a time may call it.
  void adopt(int socket, int listener);
  /// Tells health checks whether the server is ready. Thread-safe.
  void showReadiness();
  /// Fails the calls whose requests have been too slow to arrive.
  void endSlowCalls();
  /// Refuses new calls, and waits for those in hand. False if `deadline` comes first.
  bool drain(Clock::time_point deadline);

private:
  struct Parts;
  std::unique_ptr<Parts> parts;
};

} // namespace headrace::server
