#include "server/protocol/ServingRest.h"

#include "management.pb.h"
#include "npy/Text.h"
#include "prediction.pb.h"
#include "server/protocol/Examples.h"
#include "server/protocol/JsonExamples.h"
#include "server/protocol/JsonLists.h"
#include "server/protocol/ProtobufVersions.h"
#include "json/JsonWriter.h"

#include <ranges>

namespace headrace::server::rest {
namespace {

namespace serving = tensorflow::serving;

/// Appends the outputs whole, at depth 0, or one row of each. A sole output goes without its name.
void appendOutputs(Request &request, const Signature &signature, Outputs outputs, size_t depth,
                   size_t row) {
  std::string &json = request.reply;
  const bool hasNames = outputs.size() > 1;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::string_view name = signature.outputs[index].name;
    if (hasNames) {
      request.allowance.take(name.size());
      cli::appendJsonText(json += index == 0 ? "{" : ", ", name);
      json += ": ";
    }
    cli::appendJsonTensor(json, outputs[index], {.isBase64 = name.ends_with("_bytes")},
                          &request.allowance, depth, row);
  }
  json.append(hasNames, '}');
}

void appendPredictions(Request &request, const Signature &signature, Outputs outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const char *name = signature.outputs[index].name;
    if (outputs[index].shape().empty())
      refuse(Code::InvalidArgument, "Tensor name: {} has no shape information", name);
    if (outputs[index].shape()[0] != outputs[0].shape()[0])
      refuse(Code::InvalidArgument, "Tensor name: {} has inconsistent batch size: {} expecting: {}",
             name, outputs[index].shape()[0], outputs[0].shape()[0]);
  }
  appendJsonList(request.reply += R"({"predictions": )",
                 std::views::iota(int64_t{0}, outputs[0].shape()[0]),
                 [&](int64_t row) { appendOutputs(request, signature, outputs, 1, row); });
  request.reply += "}\n";
}

void appendStatuses(std::string &json, const auto &statuses) {
  appendJsonList(json += R"("model_version_status": )", statuses, [&](const auto &entry) {
    const auto &[state, status] = entry.second;
    json += fmt::format(
        R"({{"version": "{}", "state": "{}", "status": {{"error_code": "{}", "error_message": {}}}}})",
        entry.first, nameOf(state), nameOf(status.code), jsonText(status.message));
  });
}

} // namespace

void predict(Request &request, const ModelChoice &choice) {
  Version &version = request.useVersion(choice, Api::Predict);
  const cli::ServingJson json(request.body);
  const std::string name = json.signatureName();
  Signature *signature = version.findSignature(name);
  if (!signature)
    refuse(Code::InvalidArgument, R"(Serving signature name: "{}" not found in signature def)",
           orDefaultSignature(name));
  checkPredictMethod(request, *signature);

  const bool hasRows = json.hasRows(signature->inputs);
  Step &step = request.steps.emplace_back(*signature);
  for (cli::NamedTensor &input : json.tensors(signature->inputs, &request.allowance)) {
    if (hasRows && input.tensor.view().shape()[0] == 0)
      refuse(Code::InvalidArgument, "No values in 'instances' array");
    step.setInput(signature->findInput(input.name), std::move(input.tensor));
  }
  if (const char *missing = step.missingInput(); missing && hasRows)
    refuse(Code::InvalidArgument,
           "Failed to process element: 0 of 'instances' list. Its keys must be equal to: {}",
           joinNames(signature->inputs.specs));
  else if (missing)
    refuse(Code::InvalidArgument, "Missing named input: {} in 'inputs' object.", missing);
  if (signature->outputs.empty())
    refuse(Code::InvalidArgument, "Cannot convert empty tensor map to JSON");

  if (hasRows)
    step.appendToReply = [&request, signature](Outputs outputs) {
      appendPredictions(request, *signature, outputs);
    };
  else
    step.appendToReply = [&request, signature](Outputs outputs) {
      request.reply += R"({"outputs": )";
      appendOutputs(request, *signature, outputs, 0, 0);
      request.reply += "}\n";
    };
}

void classify(Request &request, const ModelChoice &choice) {
  request.useVersion(choice, Api::Classify);
  serving::Input input;
  const std::string signature = readJsonExamples(request.body, input, request.allowance);
  planClassification(request, signature, input, [&json = request.reply](const auto &result) {
    appendJsonList(json += R"({"results": )", result.classifications(), [&](const auto &list) {
      appendJsonList(json, list.classes(), [&](const serving::Class &entry) {
        const hr_string label{entry.label().data(), entry.label().size()};
        cli::appendJsonTensor(json += '[', {HR_STRING, {}, &label}, {});
        cli::appendJsonFloat(json += ", ", entry.score());
        json += ']';
      });
    });
    json += "}\n";
  });
}

void regress(Request &request, const ModelChoice &choice) {
  request.useVersion(choice, Api::Regress);
  serving::Input input;
  const std::string signature = readJsonExamples(request.body, input, request.allowance);
  planRegression(request, signature, input, [&json = request.reply](const auto &result) {
    appendJsonList(json += R"({"results": )", result.regressions(),
                   [&](const auto &entry) { cli::appendJsonFloat(json, entry.value()); });
    json += "}\n";
  });
}

void modelStatus(Request &request, const ModelChoice &choice) {
  appendStatuses(request.reply += '{', request.server.catalog()->findStatuses(choice));
  request.reply += "}\n";
}

void modelMetadata(Request &request, const ModelChoice &choice) {
  const std::shared_ptr<Version> version = request.server.catalog()->findVersion(choice);
  serving::SignatureDefMap signatures;
  google::protobuf::util::JsonPrintOptions style;
  style.add_whitespace = style.preserve_proto_field_names = true;
  printDefaults(style);
  std::string json;
  if (!signatures.ParseFromString(version->signatureDefs) ||
      !google::protobuf::util::MessageToJsonString(signatures, &json, style).ok())
    refuse(Code::Internal, "the model's signatures cannot be written as JSON");
  request.reply =
      fmt::format(R"({{"model_spec": {{"name": {}, "signature_name": "", "version": "{}"}},)"
                  "\n\"metadata\": {{\"signature_def\": {}}}}}\n",
                  jsonText(version->modelName), version->number, json);
}

void listModels(Request &request) {
  std::string &json = request.reply;
  const std::shared_ptr<const Catalog> catalog = request.server.catalog();
  appendJsonList(json += R"({"models": )", catalog->models, [&](const auto &model) {
    json += fmt::format(R"({{"name": {}, "version_labels": {{)", jsonText(model.first));
    for (const char *separator = ""; const auto &[label, number] : model.second.labels)
      json += fmt::format(R"({}{}: "{}")", std::exchange(separator, ", "), jsonText(label), number);
    appendStatuses(json += "}, ", model.second.statuses);
    json += '}';
  });
  json += "}\n";
}

} // namespace headrace::server::rest
