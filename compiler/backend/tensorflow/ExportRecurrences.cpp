// Host kernels that are a part of one of TensorFlow's random ops or optimizers.

#include "compiler/backend/tensorflow/Exporter.h"
#include "compiler/graphdef/Resources.h"

namespace headrace::tf_export {

Outputs Exporter::exportSampling(hr::HostOp op) {
  constexpr DType int64 = DType::Int64;
  StringRef kernel = op.getKernel();
  Outputs x = of(op.getInputs());
  DType dtype = dtypeOf(op.getResult(0));
  Output key = x[0], counter = x[1],
         philox = scope->integer(formats::philoxAlgorithm, DType::Int32);
  // These ops take a seed, which a stream has as its last input unless it is a stateful op's.
  size_t withSeed = llvm::StringSwitch<size_t>(kernel)
                        .Case("Poissons", 5)
                        .Case("DistortedCrop", 6)
                        .Case("BoundedNormals", 8)
                        .Default(0);
  if (x.size() < withSeed)
    fail(Fault::Unsupported, "an export can hold only the stateless form of this random op");
  Output seed = x.back();
  if (kernel == "DistortedCrop") {
    Settings settings = settingsOf(op);
    settings.insert(settings.end(), {{"T", dtype}, {"Tseed", seed.dtype}});
    return scope->add("StatelessSampleDistortedBoundingBox", ArrayRef(x).drop_front(2), settings);
  }
  bool hasParameters = kernel != "TruncatedNormals" && kernel != "Permutation";
  Output distributions = size(hasParameters ? shapeOf(op.getInputs()[3])[0] : 1);
  Output shape = scope->typed("Pack", {x[2], distributions}, {{"N", 2}});
  if (kernel == "TruncatedNormals")
    return scope->add("StatelessTruncatedNormalV2", {shape, key, counter, philox},
                      {{"dtype", dtype}, {"Tshape", int64}});
  if (kernel == "Gammas")
    return scope->add("StatelessRandomGammaV3", {shape, key, counter, philox, x[3]},
                      {{"dtype", dtype}, {"shape_dtype", int64}});
  if (kernel == "Poissons")
    return scope->add(
        "StatelessRandomPoisson", {shape, seed, x[3]},
        {{"dtype", dtype}, {"T", int64}, {"Tseed", seed.dtype}, {"Rtype", x[3].dtype}});
  if (kernel == "BoundedNormals")
    return scope->add("StatelessParameterizedTruncatedNormal",
                      {shape, seed, x[3], x[4], x[5], x[6]},
                      {{"dtype", dtype}, {"S", int64}, {"Tseed", seed.dtype}});
  if (kernel == "Binomials")
    return scope->add("StatelessRandomBinomial", {shape, x[5], x[3], x[4]},
                      {{"dtype", dtype}, {"S", int64}, {"Tseed", x[5].dtype}, {"T", x[3].dtype}});
  Output order = scope->typed("StatelessShuffle", {iota(x[2], int64), key, counter, philox});
  return {scope->typed("Reshape", {order, shape}, {{"Tshape", int64}})};
}

/// Exports a sparse optimizer step. TensorFlow's ops update only variables, so this copies the rows
/// into temporary variables, applies the step there, and reads them back.
Outputs Exporter::exportSparseStep(hr::HostOp op) {
  StringRef rule = op.getKernel().drop_back(StringRef("Rows").size());
  size_t count = op.getNumResults();
  Outputs x = of(op.getInputs());
  DType dtype = x[1].dtype;
  Output places = scope->add("Unique", x[0], {{"T", x[0].dtype}})[1];
  Size length = shapeOf(op.getInputs()[0])[0];
  Settings typed = {{"dtype", dtype}}, declared = typed;
  declared.insert(declared.end(),
                  {{"shape", PartialShape(declaredShapeOf(op.getInputs()[1].getType()))},
                   {"shared_name", std::string(formats::anonymousName)}});

  Outputs handles;
  for (const Output &rows : ArrayRef(x).slice(1, count)) {
    Output first =
        scope->typed("TensorScatterUpdate", {rows, reshape(places, length, {length, 1}), rows},
                     {{"Tindices", places.dtype}});
    handles.push_back(run("VarHandleOp", {}, declared, Effect::Reads).front());
    run("AssignVariableOp", {handles.back(), first}, typed, Effect::Writes);
  }
  Outputs inputs = handles, sparse = {x[count + 1], places};
  ArrayRef<Output> rates = ArrayRef(x).drop_front(count + 2);
  size_t beforeGradient = rule == "Ftrl" ? 0 : rule.ends_with("Momentum") ? 1 : rates.size();
  llvm::append_range(inputs, rates.take_front(beforeGradient));
  llvm::append_range(inputs, sparse);
  llvm::append_range(inputs, rates.drop_front(beforeGradient));
  bool isSecondForm =
      (rule == "Ftrl" && rates.size() > 4) || (rule == "Adagrad" && rates.size() > 1);
  Settings settings = settingsOf(op);
  settings.insert(settings.end(), {{"T", dtype}, {"Tindices", places.dtype}});
  run(fmt::format("ResourceSparseApply{}{}", rule.str(), isSecondForm ? "V2" : ""), inputs,
      settings, Effect::Writes);
  return llvm::map_to_vector<2>(handles, [&](const Output &handle) {
    return gather(run("ReadVariableOp", handle, typed, Effect::Reads).front(), places, 0);
  });
}

} // namespace headrace::tf_export
