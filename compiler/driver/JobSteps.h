/// The steps of a job that compiling and exporting share.
#pragma once

#include "compiler/driver/Compiler.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/frontend/Frontend.h"

namespace headrace {

const Frontend &frontendOf(const ModelFiles &model);

/// What the code may assume of an input's value, besides the shape that its job gives it.
enum class Offer : uint8_t { Nothing, Shape, Value };
/// One for each input.
using Offers = std::vector<Offer>;

/// The job's signature as its front end imports it, with the target, the meshes, the layouts and
/// the input patterns attached.
OwningOpRef<ModuleOp> importJob(const Job &job, const Offers &offers, MLIRContext &context);

/// Fails if the job has been abandoned, which leaves its passes undone.
void requireWanted(const Job &job);

/// Fails unless the size of each input is a number, as StableHLO needs.
void requireAllSizes(const Job &job);

/// Fails unless the function's results have the element types that the signature declares.
void checkOutputTypes(func::FuncOp function, const Signature &signature);

/// The value of every input that could be compiled in.
Offers fullOffers(const Job &job);
/// Those of `fullOffers` that the front end cannot do without.
Offers leastOffers(const Job &job);

/// Runs `work` with nothing on offer. If that is unsupported, some op may need an input as a
/// constant, such as an axis, so it runs again with as few values as will do.
template <typename Work>
auto specializingIfNeeded(const Job &job, Work work) {
  const Offers none(job.inputs.size(), Offer::Nothing), full = fullOffers(job);
  for (bool isFirst : {true, false}) {
    Offers offers = isFirst ? none : leastOffers(job);
    try {
      return work(offers);
    } catch (const Error &error) {
      if (error.fault() != Fault::Unsupported || offers == full)
        throw;
    }
  }
  // A later stage needs more, as it does for a mesh.
  return work(full);
}

} // namespace headrace
