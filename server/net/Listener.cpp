#include "server/net/Listener.h"

#include "server/core/Status.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstring>
#include <memory>

namespace headrace::server {
namespace {

/// The socket, or -1 with `errno` set.
int listenAt(const addrinfo &address) {
  const int socket = ::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); // Connections inherit it.
  if (socket < 0 ||
      (bind(socket, address.ai_addr, address.ai_addrlen) == 0 && listen(socket, SOMAXCONN) == 0))
    return socket;
  const int error = errno;
  close(socket);
  errno = error;
  return -1;
}

} // namespace

Listener::Listener(const std::string &host, int port) {
  const std::string bare =
      host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
  name = fmt::format(fmt::runtime(bare.find(':') == std::string::npos ? "{}:{}" : "[{}]:{}"),
                     bare.empty() ? "127.0.0.1" : bare, port);
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo *first = nullptr;
  // With no host, this gives the loopback address of each family.
  if (const int error = getaddrinfo(bare.empty() ? nullptr : bare.c_str(),
                                    std::to_string(port).c_str(), &hints, &first))
    refuse(Code::InvalidArgument, "cannot listen on {}: {}", name, gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(first, freeaddrinfo);

  // A machine may lack one of the families, but a port that is half taken is taken.
  int error = 0;
  for (const addrinfo *next = first; next && error != EADDRINUSE; next = next->ai_next)
    if (const int socket = listenAt(*next); socket >= 0)
      sockets.push_back(socket);
    else
      error = errno;
  if (sockets.empty() || error == EADDRINUSE) {
    for (const int socket : sockets)
      close(socket);
    refuse(error == EADDRINUSE ? Code::AlreadyExists : Code::InvalidArgument,
           "cannot listen on {}: {}", name, std::strerror(error));
  }
  closing = eventfd(0, EFD_CLOEXEC);
}

Listener::~Listener() {
  eventfd_write(closing, 1);
  if (thread.joinable())
    thread.join();
  close(closing);
  for (const int socket : sockets)
    close(socket);
}

void Listener::start(Take take) {
  thread = std::thread([this, take = std::move(take)] { acceptUntilClosed(take); });
}

void Listener::acceptUntilClosed(const Take &take) const {
  std::vector<pollfd> watched = {{closing, POLLIN}};
  for (const int socket : sockets)
    watched.push_back({socket, POLLIN});
  while (watched[0].revents == 0) {
    poll(watched.data(), watched.size(), -1);
    for (const int socket : sockets) {
      for (int count = 0, accepted = 0; count < SOMAXCONN && accepted >= 0; ++count)
        if ((accepted = accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
          take(accepted, socket);
        else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
          std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

} // namespace headrace::server
