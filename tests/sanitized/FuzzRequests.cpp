// The libFuzzer entry for the server: `fuzz-requests --parser=http|rpc [libFuzzer's flags] CORPUS`.
// A request goes from its bytes to its reply, past a model that gives its inputs back. It may be
// refused, but not with an error that admits a bug, and a reply that should be JSON must be.

#include "server/net/HttpParser.h"
#include "server/protocol/Methods.h"
#include "server/protocol/ProtobufVersions.h"

namespace headrace::server {
namespace {

void addSignature(Version &version, const char *name, const std::vector<hr_tensor_spec> &inputs,
                  const std::vector<hr_tensor_spec> &outputs) {
  Signature &signature = version.signatures[name];
  signature.name = name;
  signature.inputs.specs = inputs;
  signature.outputs = outputs;
  signature.defaults.resize(inputs.size());
  signature.isOptional.assign(inputs.size(), true);
}

Catalog catalogOfEchoes() {
  auto version = std::make_shared<Version>();
  version->modelName = "m";
  version->number = 1;
  std::vector<hr_tensor_spec> all;
  for (hr_dtype dtype :
       {HR_FLOAT32, HR_FLOAT64, HR_FLOAT16, HR_BFLOAT16, HR_INT8, HR_INT32, HR_INT64, HR_UINT8,
        HR_UINT16, HR_UINT64, HR_BOOL, HR_STRING, HR_COMPLEX64})
    all.push_back({hr_dtype_name(dtype), dtype, -1});
  addSignature(*version, "serving_default", all, all);
  addSignature(*version, "complex", {{"x", HR_COMPLEX128, -1}}, {{"y", HR_COMPLEX128, -1}});
  static constexpr std::array<int64_t, 2> matrix = {-1, 2};
  addSignature(*version, "examples", {{"inputs", HR_STRING, 2, matrix.data()}},
               {{"classes", HR_STRING, -1}, {"outputs", HR_STRING, -1}});
  return {{{"m", {.available = {{1, version}}, .statuses = {{1, {}}}, .labels = {{"l", 1}}}}}};
}

ServerState &sharedServer() {
  static ServerState server({.mostBodyBytes = 100'000, .mostRequestMemory = 300'000});
  [[maybe_unused]] static const bool isPublished = (server.publish(catalogOfEchoes()), true);
  return server;
}

/// Plans the request, and gives each step its inputs as its outputs. False if it is refused.
bool answer(Request &request, const std::function<void()> &read) {
  const Status status = attempt([&] {
    read();
    request.plan();
    for (const Step &step : request.steps) {
      const auto given = std::ranges::find_if(step.inputs, [](auto &it) { return it.has_value(); });
      if (given == step.inputs.end())
        refuse(Code::InvalidArgument, "there is no input");
      std::vector<TensorView> outputs;
      for (size_t index = 0; index < step.signature.outputs.size(); ++index)
        outputs.push_back(
            (index < step.inputs.size() && step.inputs[index] ? step.inputs[index] : *given)
                ->view());
      step.appendToReply(outputs);
    }
  });
  if (status.code == Code::Internal)
    throw std::logic_error(status.message);
  if (!status.isOk())
    request.reply = errorBody(status);
  return status.isOk();
}

void parseHttp(std::string_view bytes) {
  struct Exchange final : HttpRequest {
    using HttpRequest::HttpRequest;
    void send(Status) override {}
  } request(sharedServer());
  const bool isAnswered = answer(request, [&] {
    // In two pieces, as from a socket. A mutation would seldom keep a Content-Length right, so
    // whatever follows the message joins its body.
    HttpParser parser(request);
    size_t used = parser.feed(bytes.substr(0, bytes.size() / 2));
    used += parser.feed(bytes.substr(used));
    if (!parser.isDone())
      refuse(Code::InvalidArgument, "it is cut short");
    request.body += bytes.substr(used);
  });
  if (isAnswered && std::string_view(request.contentType).starts_with("text/"))
    return;
  cli::JsonReader reply(std::string_view(request.reply)
                            .substr(0, isAnswered ? request.replyJsonBytes.value_or(-1) : -1));
  reply.skip();
  reply.requireEnd();
}

void parseRpc(std::string_view bytes) {
  struct Call final : Request {
    using Request::Request;
    void plan() override { method->plan(*this); }
    void send(Status) override {}
    const RpcMethod *method = nullptr;
  } request(sharedServer(), Entrypoint::Grpc);
  if (bytes.empty())
    return;
  request.method = &rpcMethods[static_cast<uint8_t>(bytes[0]) % std::size(rpcMethods)];
  if (request.method->plan)
    answer(request, [&] { request.body = bytes.substr(1); });
}

void (*chosen)(std::string_view) = parseHttp;

} // namespace
} // namespace headrace::server

// NOLINTBEGIN(readability-identifier-naming): these are libFuzzer's names.
extern "C" [[gnu::visibility("default")]] int LLVMFuzzerInitialize(int *count, char ***words) {
  headrace::server::silenceProtobuf();
  for (std::string_view word : std::span(*words, *count))
    if (word == "--parser=rpc")
      headrace::server::chosen = headrace::server::parseRpc;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  headrace::server::chosen({reinterpret_cast<const char *>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
