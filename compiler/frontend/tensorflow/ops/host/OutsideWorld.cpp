// The time, files and summaries. A summary writer's handle is the name of a hidden variable, which
// has the name of its file, or nothing while it is closed.

#include "compiler/frontend/tensorflow/ops/host/Expect.h"

namespace headrace {
namespace {

Array summaryWriter(const TfOp &op) {
  StringRef name = op.text("shared_name");
  return stringScalar(op.builder(),
                      fmt::format(":summaries:{}/{}", op.text("container").str(),
                                  (name.empty() ? nodeOf(op.source()->getLoc()) : name).str()));
}

std::string variableOfWriter(const TfOp &op) {
  std::optional<std::string> name = knownText(expectStrings(op, 0, 0));
  if (!name || !name->starts_with(":summaries:"))
    fail(Fault::Unsupported, "its summary writer is an input, or depends on data");
  return *name;
}

Results openWriter(const TfOp &op) {
  writeVariable(variableOfWriter(op),
                callHost(op.builder(), "NameSummaryFile",
                         {expectStrings(op, 1, 0), expectStrings(op, 4, 0)}, {},
                         HostResult(DType::String, Sizes()), Effect::Reads)[0]);
  return {};
}

Results closeWriter(const TfOp &op) {
  writeVariable(variableOfWriter(op), stringScalar(op.builder(), ""));
  return {};
}

Results writeEvent(const TfOp &op) {
  SmallVector<Array> inputs = op.operands();
  inputs[0] = readVariable(op.builder(), variableOfWriter(op), DType::String, {});
  expect(op, 1, DType::Int64, 0);
  return callHost(op.builder(), tf::nameOf(op.source()), inputs, {}, {}, Effect::Writes);
}

Results writeTensor(const TfOp &op) {
  expectStrings(op, 3, 0);
  expectStrings(op, 4, 0);
  return writeEvent(op);
}

Rewrite writeNumbers(int64_t rank) {
  return [rank](const TfOp &op) {
    expectStrings(op, 2, 0);
    requireType(expectRank(op, 3, rank), Reals | Bools);
    return writeEvent(op);
  };
}

Results readFile(const TfOp &op) {
  expectStrings(op, 0, 0);
  return op.onHost({{DType::String, Sizes()}});
}

OpDefs outsideOps() {
  constexpr Effect writes = Effect::Writes;
  return {
      // It counts as writing, so that it keeps its place among the ops that it times.
      {"Timestamp",
       "-> ts:float64",
       [](const TfOp &op) { return op.onHost({{DType::Float64, Sizes()}}); },
       {},
       writes},
      {"ReadFile", "filename -> contents:string", readFile, {}, Effect::Reads},
      {"SummaryWriter",
       "-> writer:resource",
       summaryWriter,
       {{"shared_name", ""}, {"container", ""}}},
      {"CreateSummaryFileWriter",
       "writer, logdir, max_queue, flush_millis, filename_suffix ->",
       openWriter,
       {},
       writes},
      {"WriteSummary", "writer, step, tensor, tag, summary_metadata ->", writeTensor, {}, writes},
      {"WriteScalarSummary", "writer, step, tag, value ->", writeNumbers(0), {}, writes},
      {"WriteHistogramSummary", "writer, step, tag, values ->", writeNumbers(anyRank), {}, writes},
      // Each summary is written at once.
      {"FlushSummaryWriter", "writer ->", [](const TfOp &) { return Results(); }},
      {"CloseSummaryWriter", "writer ->", closeWriter, {}, writes},
  };
}

const OpFamily outsideFamily(Tier::Host, outsideOps);

} // namespace
} // namespace headrace
