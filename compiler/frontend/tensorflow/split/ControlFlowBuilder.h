/// Builds `hr.branch` and `hr.loop`, and infers the shapes of what passes through them.
///
/// Nothing here knows a front end's ops. The caller builds each region in a callback, wherever the
/// builder then is. Its own op, `source`, only gives the location, the node for errors and the
/// number of results. A region that cannot take its inputs becomes a check that fails if it runs.
#pragma once

#include "compiler/frontend/tensorflow/ops/Choice.h"

namespace headrace {

/// Builds the case of that number, and returns its results.
using CaseBuilder = function_ref<SmallVector<Array>(size_t)>;

/// The results of the case that `selector` numbers, or of the last if there is no such case. If
/// `selector` is a number, only that case is built, and no `hr.branch`. `resultCount` is for a
/// branch that is only a part of what `source` does. A result whose rank differs between the cases
/// is a `Choice`.
SmallVector<Array> buildBranch(GraphBuilder &builder, Operation *source, const Size &selector,
                               size_t caseCount, CaseBuilder buildCase,
                               std::optional<size_t> resultCount = std::nullopt);

/// As `buildBranch`, for cases that do the same work on different ranks. Most models mean only one
/// of those, so a fault of any kind in a case waits until it runs, unless all cases have one.
/// Shapes and axes that are known in each case stay known, as a `Choice`.
SmallVector<Array> buildForRanks(GraphBuilder &builder, Operation *source, const Size &selector,
                                 size_t caseCount, CaseBuilder buildCase, size_t resultCount);

/// Runs `build` in a case for each alternative, where `resolve` gives that alternative.
SmallVector<Array> buildForAlternatives(Operation *source, const Choice &choice, size_t resultCount,
                                        function_ref<SmallVector<Array>()> build);

/// What `function` gives for the tensor that `value` turns out to be.
Array mapAlternatives(const Array &value, function_ref<Array(const Array &)> function);

/// A tensor that has been given a higher rank than its own, by leading sizes of 1.
struct Padded {
  Array tensor;
  Size rank; ///< Its own.
};

/// The tensor that `value` turns out to be, with the rank `rank`.
Padded mergeAlternatives(const Array &value, size_t rank);

/// Builds a loop's condition on the carried values, and returns 0 for the loop to stop.
using TestBuilder = function_ref<Size(ArrayRef<Array>)>;
/// Builds one iteration, and returns the next carried values.
using StepBuilder = function_ref<SmallVector<Array>(ArrayRef<Array>)>;

/// The values that a loop ends with.
///
/// Shapes are inferred by an optimistic fixed point. The first attempt assumes that every carried
/// value stays as it starts. If the step contradicts that, the loop is discarded and built again on
/// the join of what was assumed and what the step gave. Each attempt assumes less, so this ends;
/// but the callbacks run several times, and must not change the source IR.
SmallVector<Array> buildLoop(GraphBuilder &builder, Operation *source, ArrayRef<Array> initial,
                             TestBuilder buildTest, StepBuilder buildStep);

} // namespace headrace
