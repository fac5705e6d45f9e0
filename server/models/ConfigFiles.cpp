#include "server/models/ConfigFiles.h"

#include "management.pb.h"
#include "npy/Failure.h"
#include "npy/Files.h"
#include "npy/Text.h"
#include "server/core/Log.h"
#include "server/core/Status.h"
#include "server/protocol/ProtobufVersions.h"

#include <google/protobuf/text_format.h>

#include <algorithm>

namespace headrace::server {
namespace {

namespace serving = tensorflow::serving;
using cli::fail;
using cli::quote;

class FirstError : public TextErrors {
public:
  void add(int line, int column, std::string_view message) override {
    if (text.empty())
      text = fmt::format("{}:{}: {}", line + 1, column + 1, cli::printable(message));
  }

  std::string text;
};

/// Parses the file, and gives what `interpret` makes of it.
template <typename Message>
auto readConfig(const std::string &path, auto &&interpret) {
  std::string text = cli::readFile(path);
  return cli::withContext(quote(path), [&] {
    if (constexpr std::string_view byteOrderMark = "\xef\xbb\xbf"; text.starts_with(byteOrderMark))
      text.erase(0, byteOrderMark.size());
    // The parser ends a comment only at a line feed.
    for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1))
      text[at] = text[at + 1] == '\n' ? ' ' : '\n';
    if (!cli::isUtf8(text) || text.find('\0') != std::string::npos)
      fail("it is not text in UTF-8");
    FirstError error;
    google::protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    Message message;
    if (!parser.ParseFromString(text, &message))
      fail("Error parsing text-format {}: {}", message.GetTypeName(), error.text);
    return interpret(message);
  });
}

void requireLocal(std::string_view path) {
  if (path.find("://") != std::string_view::npos)
    fail("{} is not a local path; copy or mount the model, and name that", quote(path));
  if (path.find('\0') != std::string_view::npos)
    fail("{} is not a path", quote(path));
}

void readPolicy(const serving::ServableVersionPolicy &policy, ModelSource &source) {
  source.mostVersions = policy.has_all() || policy.has_specific()
                            ? SIZE_MAX
                            : std::max<size_t>(policy.latest().num_versions(), 1);
  if (policy.has_specific())
    source.specific.emplace(policy.specific().versions().begin(),
                            policy.specific().versions().end());
}

ModelSource sourceOf(const serving::ModelConfig &model) {
  if (model.name().empty() || !cli::isUtf8(model.name()))
    fail("a model needs a name, in UTF-8");
  if (model.model_type() == serving::OTHER ||
      (!model.model_platform().empty() && model.model_platform() != "tensorflow"))
    fail("model {} has the platform {}; the only one is 'tensorflow'", quote(model.name()),
         quote(model.model_platform()));
  requireLocal(model.base_path());
  if (!model.base_path().starts_with('/'))
    fail("Expected model {} to have an absolute path; got base_path()={}",
         cli::printable(model.name()), cli::printable(model.base_path()));
  ModelSource source{model.name(), model.base_path()};
  readPolicy(model.model_version_policy(), source);
  source.labels.insert(model.version_labels().begin(), model.version_labels().end());
  Options checked;
  for (const serving::ModelConfig::Option &option : model.headrace_options()) {
    std::string name = option.key();
    std::ranges::replace(name, '_', '-');
    cli::withContext("model " + quote(model.name()), [&] { checked.set(name, option.value()); });
    source.options.emplace_back(name, option.value());
  }
  if (static std::atomic_flag isSaid; model.has_logging_config() && !isSaid.test_and_set())
    log("logging_config has no effect: requests are not recorded");
  return source;
}

Batching batchingOf(const serving::BatchingParameters &parameters) {
  const auto positive = [](bool isSet, const google::protobuf::Int64Value &wrapper,
                           const char *name) {
    if (isSet && (wrapper.value() < 1 || wrapper.value() > INT32_MAX))
      fail("{} is {}; expected a positive number", name, wrapper.value());
    return isSet ? std::optional(wrapper.value()) : std::nullopt;
  };
  const auto rows =
      positive(parameters.has_max_batch_size(), parameters.max_batch_size(), "max_batch_size");
  const auto rowsPerRun =
      positive(parameters.has_max_execution_batch_size(), parameters.max_execution_batch_size(),
               "max_execution_batch_size");
  const auto batches = positive(parameters.has_max_enqueued_batches(),
                                parameters.max_enqueued_batches(), "max_enqueued_batches");
  const auto &sizes = parameters.allowed_batch_sizes();
  if (std::ranges::adjacent_find(sizes, std::greater_equal()) != sizes.end() ||
      (!sizes.empty() && *sizes.rbegin() != rows && *sizes.rbegin() != rowsPerRun && rows))
    fail("allowed_batch_sizes must increase, and end at max_batch_size");

  Batching batching;
  if (rows || rowsPerRun) {
    batching.mostRows = std::min(rows.value_or(INT32_MAX), rowsPerRun.value_or(INT32_MAX));
    batching.mostBytes = SIZE_MAX;
  }
  if (batches)
    batching.mostWaiting = *batches * rows.value_or(batching.mostRows);
  batching.threads = positive(parameters.has_num_batch_threads(), parameters.num_batch_threads(),
                              "num_batch_threads");
  batching.assumesIndependentRows = parameters.assume_independent_rows();

  if (parameters.batch_timeout_micros().value() > 0)
    log("batch_timeout_micros has no effect: a batch is whatever has queued, and never waits");
  if (!sizes.empty() || parameters.pad_variable_length_inputs())
    log("allowed_batch_sizes and pad_variable_length_inputs have no effect: nothing is padded");
  return batching;
}

} // namespace

ModelSources sourcesOf(const serving::ModelServerConfig &config) {
  // An empty file is more likely half written than meant to unload every model.
  if (!config.has_model_config_list())
    fail("the config has no model_config_list");
  ModelSources sources;
  std::set<std::string> names;
  for (const serving::ModelConfig &model : config.model_config_list().config()) {
    if (!names.insert(model.name()).second)
      fail("Illegal to list model {} multiple times in config list", cli::printable(model.name()));
    sources.push_back(sourceOf(model));
  }
  return sources;
}

ModelSources readSources(const Settings &settings) {
  if (!settings.configFile.empty())
    return readConfig<serving::ModelServerConfig>(settings.configFile, sourcesOf);
  requireLocal(settings.modelPath);
  return {{settings.modelName, std::filesystem::absolute(settings.modelPath)}};
}

Batching readBatching(const std::string &path) {
  return readConfig<serving::BatchingParameters>(path, batchingOf);
}

void readSettingsFiles(Settings &settings) {
  if (!settings.batchingFile.empty())
    settings.batching = readBatching(settings.batchingFile);
  if (!settings.monitoringFile.empty())
    readConfig<serving::MonitoringConfig>(settings.monitoringFile, [&](const auto &config) {
      const serving::PrometheusConfig &prometheus = config.prometheus_config();
      if (!prometheus.path().empty() && !prometheus.path().starts_with('/'))
        fail("the path {} does not start with '/'", quote(prometheus.path()));
      if (!prometheus.enable())
        log("the metrics are off, since the monitoring config does not enable them");
      if (!prometheus.enable() || !prometheus.path().empty())
        settings.metricsPath = prometheus.enable() ? prometheus.path() : "";
    });
  if (!settings.tlsFile.empty())
    settings.tls = readConfig<serving::SSLConfig>(settings.tlsFile, [](const auto &config) {
      const auto isPem = [](const std::string &text) {
        return text.find("-----BEGIN ") != std::string::npos;
      };
      if (!isPem(config.server_key()) || !isPem(config.server_cert()))
        fail("server_key and server_cert must each hold PEM text, and not a file's name");
      if (config.client_verify() && !isPem(config.custom_ca()))
        fail("client_verify needs the PEM text of an authority in custom_ca");
      return Tls{config.server_key(), config.server_cert(), config.custom_ca(),
                 config.client_verify()};
    });
}

} // namespace headrace::server
