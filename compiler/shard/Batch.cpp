#include "compiler/shard/Batch.h"

#include "compiler/shard/Factors.h"

namespace headrace {
namespace {

std::optional<Size> exactQuotient(const Size &a, const Size &b) {
  auto [quotient, remainder] = a.divide(b);
  return remainder == 0 && b != 0 ? std::optional(quotient) : std::nullopt;
}

/// Merges what a further tensor says of `Batched::outer`. False if they disagree.
bool agreeOnOuter(std::optional<Size> &outer, const std::optional<Size> &other) {
  if (!outer)
    outer = other;
  return !other || *outer == *other;
}

/// In memory, a tensor with rows is [before, batch, after], and a reshape changes neither. It is
/// enough to find one of the two again in the new shape, as the number of elements fixes the other.
std::optional<Size> outerAfterReshape(const Batched &input, ArrayRef<Size> from, ArrayRef<Size> to,
                                      size_t axis, const Size &perRow) {
  Size outer = input.outer.value_or(1);
  Size before = productOf(from.take_front(input.axis)) * outer;
  if (auto found = exactQuotient(before, productOf(to.take_front(axis)));
      found && exactQuotient(perRow, *found))
    return found;
  std::optional<Size> inner = exactQuotient(input.perRow, outer);
  if (inner)
    inner = exactQuotient(*inner * productOf(from.drop_front(input.axis + 1)),
                          productOf(to.drop_front(axis + 1)));
  return inner ? exactQuotient(perRow, *inner) : std::nullopt;
}

/// The inputs that a host op takes element by element, or none. Its results' leading dimensions are
/// theirs, and a scalar among them stands for all elements.
OperandRange mappedInputsOf(hr::HostOp op) {
  static constexpr StringLiteral mapAll[] = {
      "Betainc", "Dawsn",       "Expint",  "FresnelCos", "FresnelSin",
      "Igamma",  "IgammaGradA", "Igammac", "Polygamma",  "RandomGammaGrad",
      "Spence",  "StringJoin",  "Substr",  "Zeta"};
  static constexpr StringLiteral mapFirst[] = {"AsString",
                                               "DecodeBase64",
                                               "DecodeCSV",
                                               "DecodeCompressed",
                                               "DecodeJSONExample",
                                               "DecodePaddedRaw",
                                               "EncodeBase64",
                                               "EncodePng",
                                               "ReduceJoin",
                                               "RegexFullMatch",
                                               "RegexReplace",
                                               "StaticRegexFullMatch",
                                               "StaticRegexReplace",
                                               "StringLength",
                                               "StringLower",
                                               "StringStrip",
                                               "StringToHashBucket",
                                               "StringToHashBucketFast",
                                               "StringToHashBucketStrong",
                                               "StringToNumber",
                                               "StringUpper",
                                               "UnicodeLower",
                                               "UnicodeUpper"};
  auto rankOf = [](Value tensor) { return cast<ShapedType>(tensor.getType()).getRank(); };
  auto hasNo = [&](StringRef keys) {
    auto list = op.getSettings().getAs<ArrayAttr>(keys);
    return list && list.empty();
  };
  StringRef kernel = op.getKernel();
  OperandRange inputs = op.getInputs();
  if (llvm::is_contained(mapAll, kernel) || kernel.starts_with("Bessel"))
    return inputs;
  if (llvm::is_contained(mapFirst, kernel) || (kernel == "Fingerprint" && rankOf(inputs[0]) == 1) ||
      (kernel == "ParseExample" && hasNo("sparse_keys") && hasNo("ragged_keys")))
    return inputs.take_front();
  if (kernel == "SearchSorted")
    return inputs.drop_front();
  // A lookup has one default for all keys, or one for each.
  if (kernel == "LookupTableFind" && inputs.size() == 3)
    return inputs.slice(1, rankOf(inputs[2]) < rankOf(op.getResult(0)) ? 1 : 2);
  return inputs.take_front(0);
}

} // namespace

std::optional<Batched> unite(const Batched &a, const Batched &b) {
  if (a.isShared() && b.isShared())
    return a;
  Batched both = a;
  if (a.hasRows() && b.hasRows() && a.axis == b.axis && a.perRow == b.perRow &&
      agreeOnOuter(both.outer, b.outer))
    return both;
  return std::nullopt;
}

Batch::Batch(Block::BlockArgListType arguments) : batch{arguments.front(), 0} {
  for (Value argument : arguments)
    set(argument, Batched::rows(0, 1, 1));
}

Batched Batch::of(Value value) const {
  auto found = values.find(value);
  return found == values.end() ? Batched::mixedBy(value.getDefiningOp()) : found->second;
}

Size Batch::resolve(const Size &size) const {
  return size.substitute([&](const Size::Symbol &symbol) -> std::optional<Size> {
    Batched owner = of(symbol.value);
    if (owner.hasRows() && std::cmp_equal(owner.axis, symbol.axis))
      return Size(batch) * owner.perRow;
    return std::nullopt;
  });
}

Sizes Batch::resolvedShapeOf(Value tensor) const {
  return llvm::map_to_vector<4>(shapeOf(tensor), [&](const Size &size) { return resolve(size); });
}

bool Batch::isShared(const Size &size) const {
  return !size.mentions([&](const Size::Symbol &symbol) {
    Batched owner = of(symbol.value);
    return symbol == batch || !(owner.isShared() || owner.hasRows());
  });
}

std::optional<Size> Batch::perRowIn(const Size &size) const {
  std::optional<Size> perRow = exactQuotient(size, Size(batch));
  return perRow && isShared(*perRow) ? perRow : std::nullopt;
}

Size Batch::assumingRows(const Size &size) const {
  return size.substitute([&](const Size::Symbol &symbol) {
    return symbol == batch ? std::optional(Size(batch) + 1) : std::nullopt;
  });
}

Batched Batch::mixed(Operation *op) const {
  for (Value operand : op->getOperands())
    if (Batched batched = of(operand); isTensor(operand) && batched.cause)
      return Batched::mixedBy(batched.cause);
  return Batched::mixedBy(op);
}

Batched Batch::resultOf(hr::PrimitiveOp op) const {
  auto isSharedSize = [&](Value index) { return isShared(resolve(Size::of(index))); };
  if (!llvm::all_of(hr::parametersOf(op), isSharedSize))
    return mixed(op);
  if (!llvm::all_of(op.getSizes(), isSharedSize))
    return rowsOf(op).value_or(mixed(op));
  if (llvm::all_of(hr::tensorsOf(op), [&](Value tensor) { return of(tensor).isShared(); }))
    return {};
  Batched result = mixed(op);
  if (keepsAllTrue(op))
    result.kind = Batched::Kind::AllTrue;
  return result;
}

/// For an op whose result has a shared shape.
bool Batch::keepsAllTrue(hr::PrimitiveOp op) const {
  Function function = hr::functionOf(op);
  if (!getElementTypeOrSelf(op->getResult(0)).isInteger(1))
    return false;
  if (auto reduction = dyn_cast<hr::ReduceOp>(*op); reduction && function == Function::And)
    if (Batched input = of(reduction.getInput()); input.hasRows())
      return llvm::is_contained(reduction.getAxes(), static_cast<int64_t>(input.axis));
  bool isMonotonic = isa<hr::ReshapeOp, hr::ConcatOp>(op) ||
                     (isa<hr::ElementwiseOp, hr::ReduceOp>(op) &&
                      (function == Function::And || function == Function::Or));
  return isMonotonic && llvm::all_of(hr::tensorsOf(op), [&](Value tensor) {
           return of(tensor).isShared() || of(tensor).kind == Batched::Kind::AllTrue;
         });
}

/// For an op whose result has a size that is not shared.
std::optional<Batched> Batch::rowsOf(hr::PrimitiveOp op) const {
  OperandRange tensors = hr::tensorsOf(op);
  SmallVector<Sizes, 3> shapes;
  for (Value tensor : tensors)
    shapes.push_back(resolvedShapeOf(tensor));
  const Sizes &shape = shapes.emplace_back(resolvedShapeOf(op->getResult(0)));
  auto isSharedSize = [&](const Size &size) { return isShared(size); };
  size_t axis = llvm::find_if_not(shape, isSharedSize) - shape.begin();
  std::optional<Size> perRow = perRowIn(shape[axis]), outer;
  if (!perRow || !llvm::all_of(llvm::drop_begin(shape, axis + 1), isSharedSize))
    return std::nullopt;

  if (isa<hr::ReshapeOp>(op)) {
    if (Batched input = of(tensors[0]); input.hasRows())
      outer = outerAfterReshape(input, shapes[0], shape, axis, *perRow);
    return outer ? std::optional(Batched::rows(axis, *perRow, outer)) : std::nullopt;
  }

  // A block of the result must need only the same block of the tensors that have rows, and those
  // must be all of the tensors in its factor.
  Rule rule = Rule::complete(op, shapes);
  const Factor *factor = llvm::find_if(rule.factors, [&](const Factor &factor) {
    return factor.kind == Factor::Kind::Passed &&
           llvm::is_contained(factor.dims, std::pair(tensors.size(), axis));
  });
  if (factor == rule.factors.end())
    return std::nullopt;
  size_t withRows = 0;
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    Batched operand = of(tensor);
    if (operand.isShared())
      continue;
    ++withRows;
    if (!operand.hasRows() || !llvm::is_contained(factor->dims, std::pair(index, operand.axis)) ||
        !agreeOnOuter(outer, operand.outer))
      return std::nullopt;
    // A broadcast could stretch a single row.
    if (isa<hr::BroadcastOp>(op) && operand.perRow != *perRow)
      return std::nullopt;
  }
  // Only a broadcast makes rows out of nothing. An iota's would tell their positions.
  if (withRows + 1 != factor->dims.size() || (withRows == 0 && !isa<hr::BroadcastOp>(op)))
    return std::nullopt;
  return Batched::rows(axis, *perRow, outer);
}

Batched Batch::resultOf(hr::HostOp op, Value result) const {
  OperandRange mapped = mappedInputsOf(op);
  std::optional<Batched> rows;
  int64_t mappedRank = 0;
  bool hasSharedElements = false;
  for (OpOperand &operand : op->getOpOperands()) {
    Batched input = of(operand.get());
    int64_t rank = cast<ShapedType>(operand.get().getType()).getRank();
    bool isMapped = !mapped.empty() &&
                    operand.getOperandNumber() - mapped.getBeginOperandIndex() < mapped.size();
    if (input.isShared()) {
      hasSharedElements |= isMapped && rank > 0;
      continue;
    }
    mappedRank = rows ? mappedRank : rank;
    rows = unite(rows.value_or(input), input);
    if (!isMapped || !rows)
      return mixed(op);
  }
  if (!rows)
    return {};
  // A further size that the kernel finds, such as that of the longest row, may depend on any row.
  ArrayRef<int64_t> sizes = cast<ShapedType>(result.getType()).getShape();
  if (hasSharedElements || rows->axis >= sizes.size() ||
      llvm::any_of(sizes.drop_front(std::min<size_t>(mappedRank, sizes.size())),
                   ShapedType::isDynamic))
    return mixed(op);
  return *rows;
}

} // namespace headrace
