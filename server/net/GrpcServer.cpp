#include "server/net/GrpcServer.h"

#include "server/net/GrpcCall.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <sstream>

namespace headrace::server {
namespace {

/// One service of `rpcMethods`, registered as generated code would do it, but on raw bytes.
class RawService final : public grpc::Service {
public:
  void add(const RpcMethod &method, GrpcCalls &calls) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        method.path, grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRawCallback(
        count++,
        new grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>(
            [&](grpc::CallbackServerContext *context) { return calls.begin(method, *context); }));
  }

private:
  int count = 0;
};

std::shared_ptr<grpc::ServerCredentials> credentialsOf(const std::optional<Tls> &tls) {
  if (!tls)
    return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->verifiesClients ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                           : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = tls->verifiesClients ? tls->clientAuthorities : "";
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

void addChannelArguments(grpc::ServerBuilder &builder, const Settings &settings) {
  constexpr int minute = 60'000;
  std::map<std::string, std::string> arguments = {
      // The library would inflate all of a message before it checked the size. `parseBody` stops.
      {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, "0"},
      {GRPC_ARG_MAX_CONCURRENT_STREAMS, "1024"},
      {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, std::to_string(settings.clientTimeoutSeconds * 1000)},
      {GRPC_ARG_KEEPALIVE_TIME_MS, std::to_string(minute)},
      {GRPC_ARG_MAX_CONNECTION_IDLE_MS, std::to_string(10 * minute)}};
  std::istringstream list(settings.grpcChannelArguments);
  for (std::string entry; std::getline(list, entry, ',');) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos)
      refuse(Code::InvalidArgument, "--grpc_channel_arguments has '{}'; expected NAME=VALUE",
             entry);
    arguments[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  for (const auto &[name, value] : arguments)
    if (const std::optional<int64_t> number = parseInteger(value))
      builder.AddChannelArgument(name, static_cast<int>(std::min<int64_t>(*number, INT32_MAX)));
    else
      builder.AddChannelArgument(name, value);
}

/// Tells a socket from a later one with the same descriptor; 0 if it is closed.
ino_t identityOf(int socket) {
  struct stat status{};
  return fstat(socket, &status) == 0 ? status.st_ino : 0;
}

} // namespace

struct GrpcServer::Parts {
  ServerState &server;
  GrpcCalls calls;
  std::map<std::string, RawService> services;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> library;
  std::map<int, ino_t> sockets; ///< gRPC does not say when it closes one.
  std::mutex healthMutex;
  std::optional<bool> isServing;
};

GrpcServer::GrpcServer(ServerState &server, Scheduler &scheduler, Manager &manager)
    : parts(new Parts{server, {server, scheduler, manager}}) {
  const Settings &settings = server.settings;
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  for (const RpcMethod &method : rpcMethods) {
    const std::string_view path = method.path;
    parts->services[std::string(path.substr(1, path.rfind('/') - 1))].add(method, parts->calls);
  }
  for (auto &[name, service] : parts->services)
    builder.RegisterService(&service);
  builder.SetMaxReceiveMessageSize(static_cast<int>(settings.mostBodyBytes));
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(settings.mostPendingMemory));
  addChannelArguments(builder, settings);
  parts->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      credentialsOf(settings.tls));
  if (constexpr size_t most = sizeof(sockaddr_un::sun_path) - 1;
      settings.grpcSocketPath.size() > most)
    refuse(Code::InvalidArgument, "--grpc_socket_path has {} bytes, and Linux allows a socket {}",
           settings.grpcSocketPath.size(), most);
  if (!settings.grpcSocketPath.empty())
    builder.AddListeningPort("unix:" + settings.grpcSocketPath, credentialsOf(settings.tls));
  parts->library = builder.BuildAndStart();
  if (!parts->library)
    refuse(Code::InvalidArgument,
           "cannot start gRPC; check --grpc_socket_path and --ssl_config_file");
  showReadiness();
}

GrpcServer::~GrpcServer() = default;

void GrpcServer::adopt(int socket, int listener) {
  const int64_t most = parts->server.settings.mostConnections;
  if (std::ssize(parts->sockets) >= most)
    std::erase_if(parts->sockets, [](const auto &it) { return identityOf(it.first) != it.second; });
  if (std::ssize(parts->sockets) >= most) {
    close(socket);
    return;
  }
  parts->sockets[socket] = identityOf(socket);
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection{
      .listener_fd = listener, .fd = socket};
  parts->acceptor->HandleNewConnection(&connection);
}

void GrpcServer::endSlowCalls() { parts->calls.endSlowOnes(); }

void GrpcServer::showReadiness() {
  const std::lock_guard lock(parts->healthMutex);
  const bool isReady = parts->server.isReady();
  if (std::exchange(parts->isServing, isReady) == isReady)
    return;
  grpc::HealthCheckServiceInterface &health = *parts->library->GetHealthCheckService();
  // TensorFlow Serving knows its services by their short names.
  for (const auto &[name, service] : parts->services) {
    health.SetServingStatus(name, isReady);
    health.SetServingStatus(name.substr(name.rfind('.') + 1), isReady);
  }
  health.SetServingStatus(isReady);
}

bool GrpcServer::drain(Clock::time_point deadline) {
  // The library's own shutdown would cancel the calls that cross its GOAWAY, and no client repeats
  // a cancelled call. This way each is either answered or refused as unavailable.
  showReadiness();
  const std::string &path = parts->server.settings.grpcSocketPath;
  if (path.empty() && parts->sockets.empty())
    return true;
  unlink(path.c_str());
  constexpr std::chrono::milliseconds timeOnTheWay{100};
  std::this_thread::sleep_for(timeOnTheWay);
  parts->calls.refuseNewOnes();
  while (parts->calls.count() > 0 && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  const bool isDone = parts->calls.count() == 0;
  std::this_thread::sleep_for(timeOnTheWay);
  return isDone;
}

} // namespace headrace::server
