// Most host kernels are a TensorFlow op, with its attributes. These are the others.

#include "compiler/backend/tensorflow/Exporter.h"
#include "runtime/host/UserOp.h"

#include "llvm/Support/SaveAndRestore.h"

namespace headrace::tf_export {
namespace {

/// For each input of a kernel, the name of the TensorFlow attribute that gives its type. The name
/// is empty if the type is fixed, or shared with an earlier input.
SmallVector<StringRef> inputTypeNames(StringRef kernel) {
  if (kernel.starts_with("SparseSegment") && !kernel.contains("Grad"))
    return {"T", "Tidx", "Tsegmentids", "Tnumsegments"};
  return llvm::StringSwitch<SmallVector<StringRef>>(kernel)
      .Cases({"MatrixSolve", "MatrixTriangularSolve", "Where"}, {"T"})
      .Case("Substr", {"", "T"})
      .Case("SparseTensorDenseMatMul", {"Tindices", "T"})
      .Case("RaggedTensorToTensor", {"Tshape", "T", "", "Tindex"})
      .Default({});
}

int64_t integerIn(hr::HostOp op, StringRef name) {
  return cast<IntegerAttr>(op.getSettings().get(name)).getInt();
}

bool flagIn(hr::HostOp op, StringRef name) {
  return cast<BoolAttr>(op.getSettings().get(name)).getValue();
}

} // namespace

Settings settingsOf(hr::HostOp op) {
  Settings settings;
  for (NamedAttribute setting : op.getSettings())
    settings.emplace_back(setting.getName().strref(), setting.getValue());
  return settings;
}

Outputs Exporter::exportFourier(hr::HostOp op) {
  Output x = of(op.getInputs()[0]);
  int64_t axes = cast<ShapedType>(op.getInputs()[1].getType()).getDimSize(0);
  bool isInverse = flagIn(op, "inverse"), isReal = op.getKernel() == "RealFourier";
  std::string name = fmt::format("{}{}FFT{}", isInverse ? "I" : "", isReal ? "R" : "",
                                 axes > 1 ? fmt::format("{}D", axes) : "");
  if (!isReal)
    return scope->add(name, x, {{"Tcomplex", x.dtype}});
  DType result = dtypeOf(op.getResult(0));
  return scope->add(
      name, {x, scope->cast(of(op.getInputs()[1]), DType::Int32)},
      {{"Treal", isInverse ? result : x.dtype}, {"Tcomplex", isInverse ? x.dtype : result}});
}

Outputs Exporter::exportImageDecoding(hr::HostOp op) {
  StringRef name = op.getSettings().getAs<StringAttr>("decoder");
  Settings settings = settingsOf(op);
  std::erase_if(settings, [&](const Setting &setting) {
    return setting.name == "decoder" || setting.name == "frames" ||
           (setting.name == "channels" && name == "DecodeGif") ||
           (setting.name == "dtype" && name != "DecodePng" && name != "DecodeImage" &&
            name != "DecodeWebP");
  });
  return scope->add(name, of(op.getInputs()), settings);
}

Outputs Exporter::exportSuppression(hr::HostOp op) {
  Outputs x = of(op.getInputs());
  x[2] = scope->cast(x[2], DType::Int32);
  if (op.getKernel() == "NonMaxSuppression")
    return scope->add("NonMaxSuppressionV5", x, {{"T", DType::Float32}});
  return scope->add(op.getKernel(), {x[0], x[1], x[2], scope->cast(x[5], DType::Int32), x[3], x[4]},
                    settingsOf(op));
}

Outputs Exporter::exportOnCpu(hr::HostOp op) {
  StringRef kernel = op.getKernel();
  if (kernel.starts_with("LookupTable") || kernel == "InitializeTableFromTextFile")
    return exportTableOp(op);
  if (llvm::is_contained({"TruncatedNormals", "Permutation", "Gammas", "Binomials", "Poissons",
                          "BoundedNormals", "DistortedCrop"},
                         kernel))
    return exportSampling(op);
  if (llvm::is_contained({"UniformCandidates", "LogUniformCandidates", "FixedUnigramCandidates",
                          "NameSummaryFile", "WriteSummary", "WriteScalarSummary",
                          "WriteHistogramSummary"},
                         kernel))
    fail(Fault::Unsupported, "an export cannot hold a candidate sampler or a summary");
  if (kernel == "RaggedTensorToVariantGradient")
    fail(Fault::Unsupported, "an export cannot hold the gradient of a ragged variant");
  if (llvm::is_contained({"AdagradRows", "FtrlRows", "MomentumRows", "KerasMomentumRows",
                          "RMSPropRows", "AdadeltaRows"},
                         kernel))
    return exportSparseStep(op);
  if (kernel == "Fourier" || kernel == "RealFourier")
    return exportFourier(op);
  if (kernel == "DecodeImage")
    return exportImageDecoding(op);
  if (kernel.ends_with("NonMaxSuppression"))
    return exportSuppression(op);
  if (kernel == "ParseExample" || kernel == "ParseContext" || kernel == "ParseFeatureLists")
    return exportParsing(op);
  if (kernel == "WordpieceTokenizeWithOffsets")
    return run(kernel, {of(op.getInputs()[1]), tableOf(op)}, settingsOf(op), effectOf(op));
  if (kernel == "LoadForest" || kernel == "ForestPredictions" || kernel == "ForestLeaves")
    fail(Fault::Unsupported, "a decision forest cannot be exported");

  Outputs x = of(op.getInputs());
  if (kernel == "Assert") {
    require(scope->integer(0, DType::Bool), x, integerIn(op, "summarize"));
    return {};
  }
  if (kernel == "UnicodeLower" || kernel == "UnicodeUpper")
    return scope->add(kernel == "UnicodeLower" ? "StringLower" : "StringUpper", x,
                      {{"encoding", "utf-8"}});
  if (kernel == "SearchSorted")
    return {scope->typed(flagIn(op, "after_equal") ? "UpperBound" : "LowerBound", x,
                         {{"out_type", DType::Int64}})};
  if (kernel == "CumulativeLogsumexp")
    return {scope->typed(kernel, {x[0], scope->integer(integerIn(op, "axis"), DType::Int32)})};
  if (kernel == "ParseTensor") {
    Output parsed = scope->add(kernel, x, {{"out_type", dtypeOf(op.getResult(0))}}).front();
    if (flagIn(op, "flattens"))
      return {scope->typed("Reshape", {parsed, scope->integers(-1, DType::Int32)})};
    return {scope->typed("EnsureShape", parsed,
                         {{"shape", PartialShape(declaredShapeOf(op.getResult(0).getType()))}})};
  }
  if (kernel == "ReduceJoin") {
    // The axis that is listed first varies fastest.
    Axes axes;
    for (int64_t axis = 1; axis <= integerIn(op, "axes"); ++axis)
      axes.push_back(-axis);
    return scope->add(kernel, {x[0], scope->integers(axes, DType::Int32)},
                      {{"separator", op.getSettings().get("separator")}});
  }

  Settings settings = settingsOf(op);
  for (auto [name, input] : llvm::zip(inputTypeNames(kernel), x))
    if (!name.empty())
      settings.emplace_back(name, input.dtype);
  if (kernel == "UniqueRows") {
    kernel = "UniqueWithCountsV2";
    x.push_back(scope->integers(0));
    settings.emplace_back("T", x[0].dtype);
  } else if (kernel == "DynamicPartition") {
    Sizes shape = shapeOf(op.getInputs()[1]);
    x[1] = scope->cast(reshape(x[1], shape, productOf(shape)), DType::Int32);
    settings.emplace_back("T", x[0].dtype);
  } else if (kernel == "RaggedTensorToTensor") {
    settings.emplace_back("num_row_partition_tensors", std::ssize(x) - 3);
  } else if (kernel == "SaveV2") {
    settings.push_back(Setting::list("dtypes", dtypesOf(ArrayRef(x).drop_front(3))));
  } else if (kernel.starts_with("Sentencepiece")) {
    x.insert(x.begin(),
             scope->add("SentencepieceOp", {}, {{"model", op.getSettings().get("model")}}).front());
    std::erase_if(settings, [](const Setting &setting) { return setting.name == "model"; });
  }
  if (kernel.consume_front(host::userKernelPrefix))
    if (const host::UserOp *user = host::findUserOp(kernel);
        user && (user->makesResource() || user->takesResource()))
      fail(Fault::Unsupported, "the op '{}' has a resource, which cannot be exported", user->name);
  return run(kernel, x, settings, effectOf(op));
}

/// Pins host ops to the CPU. Other ops get no device unless the model is sharded, so TensorFlow may
/// place them on a GPU.
Outputs Exporter::exportOp(hr::HostOp op) {
  bool places = scope == &context.graph && context.meshes.empty();
  llvm::SaveAndRestore placed(scope->device, places ? "/device:CPU:0" : scope->device);
  return exportOnCpu(op);
}

} // namespace headrace::tf_export
