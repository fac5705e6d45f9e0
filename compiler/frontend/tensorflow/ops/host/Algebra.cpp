// Dense linear algebra on the matrices in the last two axes of a tensor.

#include "compiler/frontend/tensorflow/ops/Composing.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"

namespace headrace {
namespace {

struct Matrices {
  explicit Matrices(const Array &x)
      : dtype(x.dtype()), rows(x.size(-2)), columns(x.size(-1)),
        batch(ArrayRef(x.shape()).drop_back(2)) {
    requireType(x, Inexacts);
  }

  /// A result with those sizes for each matrix.
  HostResult each(ArrayRef<Extent> sizes) const { return {dtype, batch, sizes}; }
  HostResult each(DType other, ArrayRef<Extent> sizes) const { return {other, batch, sizes}; }
  /// A result that the op was asked not to compute.
  HostResult none() const { return {dtype, {0}}; }

  DType dtype;
  Size rows, columns;
  Sizes batch;
};

Matrices squares(const Array &x) {
  Matrices matrices(x);
  x.builder().require(format::Relation::Equal, matrices.rows, matrices.columns,
                      "the matrix is {0} by {1}; expected a square one");
  return matrices;
}

Results squareToSquare(const TfOp &op) {
  Matrices a = squares(op[0]);
  return op.onHost(a.each({a.rows, a.rows}));
}

Results determinant(const TfOp &op) {
  return op.onHost(SmallVector<HostResult, 2>(op.resultCount(), squares(op[0]).each({})));
}

Results solve(const TfOp &op, StringRef kernel, bool broadcasts, ArrayRef<StringRef> flags) {
  requireSameType(op[0], op[1]);
  Matrices a = squares(op[0]), b(op[1]);
  Sizes batch = broadcasts ? broadcastShape(op.builder(), a.batch, b.batch) : a.batch;
  auto fit = [&](const Array &x, const Size &columns) {
    Sizes shape = batch;
    shape.append({x.size(-2), columns});
    Array whole = broadcasts ? broadcastTo(x, shape) : x;
    shape.end()[-2] = a.rows;
    return requireShape(whole, shape, "the right-hand side");
  };
  NamedAttrList settings;
  for (StringRef name : flags)
    settings.set(name, op.attribute(name));
  Array sides = fit(op[1], b.columns);
  return callHost(op.builder(), kernel, {fit(op[0], a.columns), sides}, settings.getAttrs(),
                  HostResult(a.dtype, sides.shape()));
}

/// The diagonals are the rows of the first operand.
Results solveBanded(const TfOp &op, bool broadcasts) {
  requireSameType(op[0], op[1]);
  Matrices bands(op[0]), b(op[1]);
  Sizes batch = broadcasts ? broadcastShape(op.builder(), bands.batch, b.batch) : b.batch;
  op.builder().require(format::Relation::AtMost, 1, bands.rows, "there are no diagonals");
  auto fit = [&](const Array &x, const Size &rows, const Size &columns) {
    Array whole = broadcasts ? broadcastTo(x, joined({batch, x.size(-2), x.size(-1)})) : x;
    return requireShape(whole, joined({batch, rows, columns}), "an input");
  };
  SmallVector<NamedAttribute> settings =
      broadcasts ? settingsNamed(op, {"lower", "adjoint"})
                 : settingsNamed(op, {"partial_pivoting", "perturb_singular"});
  settings.push_back(typeSetting(op, "T", b.dtype));
  Array sides = fit(op[1], b.rows, b.columns);
  return callHost(op.builder(), tf::nameOf(op.source()),
                  {fit(op[0], broadcasts ? bands.rows : 3, b.rows), sides}, settings,
                  HostResult(b.dtype, sides.shape()));
}

Array timesMatrices(const TfOp &op, const Array &a, const Array &b, bool adjointA, bool adjointB) {
  return rewriteAs(op, "BatchMatMulV2", {a, b},
                   {flagSetting(op, "adj_x", adjointA), flagSetting(op, "adj_y", adjointB)})[0];
}

/// By Cholesky's factors of the smaller of the two Gram matrices.
Array solveNormalEquations(const TfOp &op, const Array &a, const Array &b, const Array &ridge) {
  GraphBuilder &builder = op.builder();
  NamedAttribute type = typeSetting(op, "T", a.dtype());
  auto solveWith = [&](const Array &gram, Array sides) {
    Array places = iota(builder, DType::Int64, gram.size(-1));
    Array diagonal = select(equal(reshape(places, {gram.size(-1), 1}), places), ridge, 0);
    Array factor = rewriteAs(op, "Cholesky", gram + diagonal, type)[0];
    auto hasNan = [](const Array &matrices) {
      return reduce(Function::Or, notEqual(matrices, matrices),
                    {matrices.rank() - 2, matrices.rank() - 1});
    };
    requireAll(equal(hasNan(factor), hasNan(gram)),
               "a matrix lacks full rank; give it an l2_regularizer, or use fast=False");
    for (bool isAdjoint : {false, true})
      sides = rewriteAs(op, "MatrixTriangularSolve", {factor, sides},
                        flagSetting(op, "adjoint", isAdjoint))[0];
    return sides;
  };
  return buildBranch(builder, op.source(), isBelow(a.size(-2), a.size(-1)), 2, [&](size_t isWide) {
    Array x =
        isWide
            ? timesMatrices(op, a, solveWith(timesMatrices(op, a, a, false, true), b), true, false)
            : solveWith(timesMatrices(op, a, a, true, false), timesMatrices(op, a, b, true, false));
    Sizes shape = b.shape();
    shape.end()[-2] = a.size(-1);
    return SmallVector<Array>{requireShape(x, shape, "the solution")};
  })[0];
}

/// Without `fast`, it is the least of the best solutions, and has no regularizer.
Array leastSquares(const TfOp &op) {
  requireSameType(op[0], op[1]);
  Matrices a(op[0]);
  Array b = requireShape(op[1], joined({a.batch, a.rows, op[1].size(-1)}), "the right-hand side");
  Array ridge = requireShape(op[2], {}, "l2_regularizer");
  requireAll(ridge >= 0, "l2_regularizer is {0}; expected at least 0", ridge);
  if (op.flag("fast"))
    return solveNormalEquations(op, op[0], b, convert(ridge, a.dtype));
  Results parts = rewriteAs(op, "Svd", op[0], typeSetting(op, "T", a.dtype));
  Array values = convert(parts[0], DType::Float64);
  Size count = values.size(-1);
  bool isNarrow = a.dtype == DType::Float32 || a.dtype == DType::Complex64;
  Array noise =
      reshape(reduce(Function::Max, values, values.rank() - 1), joined({a.batch, Size(1)})) *
      sizeScalar(op.builder(), DType::Float64, count) * (isNarrow ? 0x1p-23 : 0x1p-52);
  Array inverses = convert(select(values <= noise, 0, 1 / values), a.dtype);
  Array scaled = timesMatrices(op, parts[1], b, true, false) *
                 reshape(inverses, joined({a.batch, count, Size(1)}));
  return timesMatrices(op, parts[2], scaled, false, false);
}

Results lu(const TfOp &op) {
  Matrices a = squares(op[0]);
  DType indices = op.dtype("output_idx_type");
  if (!isIn(indices, SignedInts))
    fail(Fault::Model, "its indices are {}; expected int32 or int64", nameOf(indices));
  return op.onHost({a.each({a.rows, a.rows}), a.each(indices, {a.rows})});
}

Results qr(const TfOp &op) {
  Matrices a(op[0]);
  Size inner = op.flag("full_matrices") ? a.rows : min(a.rows, a.columns);
  return op.onHost({a.each({a.rows, inner}), a.each({inner, a.columns})});
}

Results svd(const TfOp &op) {
  Matrices a(op[0]);
  Size count = min(a.rows, a.columns);
  auto vectors = [&](const Size &length) {
    return op.flag("compute_uv") ? a.each({length, op.flag("full_matrices") ? length : count})
                                 : a.none();
  };
  return op.onHost({a.each({count}), vectors(a.rows), vectors(a.columns)});
}

Results eigenpairs(const TfOp &op) {
  Matrices a = squares(op[0]);
  a.dtype = op.resultType(0);
  if (!isIn(a.dtype, Inexacts))
    fail(Fault::Model, "the op does not give {}", nameOf(a.dtype));
  return op.onHost({a.each({a.rows}), op.flag("compute_v") ? a.each({a.rows, a.rows}) : a.none()});
}

OpDefs algebraOps() {
  constexpr StringLiteral unary = "input -> output:T", system = "matrix, rhs -> output:T";
  return {
      {"Cholesky", unary, squareToSquare},
      {"MatrixInverse", unary, squareToSquare, {{"adjoint", false}}},
      {"MatrixDeterminant", unary, determinant},
      {"LogMatrixDeterminant", "input -> sign:T, log_abs_determinant:T", determinant},
      {"MatrixSolve",
       system,
       [](const TfOp &op) { return solve(op, "MatrixSolve", /*broadcasts=*/false, {"adjoint"}); },
       {{"adjoint", false}}},
      {"MatrixTriangularSolve",
       system,
       [](const TfOp &op) {
         return solve(op, "MatrixTriangularSolve", /*broadcasts=*/true, {"adjoint", "lower"});
       },
       {{"adjoint", false}, {"lower", true}}},
      {"MatrixSquareRoot", unary, squareToSquare},
      {"TridiagonalSolve",
       "diagonals, rhs -> output:T",
       [](const TfOp &op) { return solveBanded(op, /*broadcasts=*/false); },
       {{"partial_pivoting", true}, {"perturb_singular", false}}},
      {"BandedTriangularSolve",
       system,
       [](const TfOp &op) { return solveBanded(op, /*broadcasts=*/true); },
       {{"adjoint", false}, {"lower", true}}},
      {"Lu", "input -> lu:T, p:output_idx_type", lu, {{"output_idx_type", DType::Int32}}},
      {"Qr", "input -> q:T, r:T", qr, {{"full_matrices", false}}},
      {"Svd", "input -> s:T, u:T, v:T", svd, {{"compute_uv", true}, {"full_matrices", false}}},
      {"SelfAdjointEigV2", "input -> e:T, v:T", eigenpairs, {{"compute_v", true}}},
      {"Eig", "input -> e:Tout, v:Tout", eigenpairs, {{"compute_v", true}}},
  };
}

Array cross(const TfOp &op) {
  Array a = op[0], b = requireShape(op[1], a.shape(), "b");
  int64_t last = a.axis(-1);
  op.builder().require(format::Relation::Equal, a.size(last), 3,
                       "the vectors have {0} elements; expected 3");
  SmallVector<Array> parts;
  for (int64_t part = 0; part < 3; ++part) {
    auto after = [&](const Array &x, int64_t step) {
      return sliceAxis(x, last, (part + step) % 3, 1);
    };
    parts.push_back(after(a, 1) * after(b, 2) - after(a, 2) * after(b, 1));
  }
  return concat(parts, last);
}

Array multiplyTridiagonal(const TfOp &op) {
  Matrices b(op[3]);
  int64_t axis = op[3].axis(-2);
  Size inner = max(b.rows - 1, 0), edge = b.rows - inner;
  auto diagonal = [&](size_t index) {
    return reshape(requireShape(op[index], joined({b.batch, Size(1), b.rows}), "a diagonal"),
                   joined({b.batch, b.rows, Size(1)}));
  };
  // The corners of the outer diagonals are outside the matrix, and may hold anything.
  auto shifted = [&](size_t index, const Size &from, const Size &to) {
    Array terms = sliceAxis(diagonal(index), axis, to, inner) * sliceAxis(op[3], axis, from, inner);
    return requireShape(padAxis(terms, axis, to, edge - to), op[3].shape(), "the product");
  };
  return diagonal(1) * op[3] + shifted(0, edge, 0) + shifted(2, 0, edge);
}

/// Least squares leaves only its factors and solves to the host.
OpDefs compiledAlgebraOps() {
  return {
      {"MatrixSolveLs", "matrix, rhs, l2_regularizer -> output:T", leastSquares, {{"fast", true}}},
      {"Cross", "a, b -> product:T", cross},
      {"TridiagonalMatMul", "superdiag, maindiag, subdiag, rhs -> output:T", multiplyTridiagonal}};
}

const OpFamily onHost(Tier::Host, algebraOps), compiled(Tier::All, compiledAlgebraOps);

} // namespace
} // namespace headrace
