"""Arithmetic on sparse tensors, and counts."""

from typing import Any

import numpy as np
import tensorflow as tf

from workloads import Graph, Op, add, together
from workloads.text import bags, ragged, sparse, splits


def gradient_of_sum(op: Op, g: Graph) -> Any:
    a, b = sparse(g), sparse(g)
    indices, values, _ = Op("SparseAdd")(*a, *b, 0.0)
    return op(values, a[0], b[0], indices)


def gradient_of_slice(op: Op, g: Graph) -> Any:
    whole, start = sparse(g), np.array([0, 10], "int64")
    indices, values, _ = Op("SparseSlice")(*whole, start, [10**6, 50])
    return op(values, whole[0], start, indices)


def gradient_of_variants(op: Op, g: Graph) -> Any:
    partitions, values = ragged(g, 256)
    rows = Op("RaggedTensorToVariant")(partitions, values, True)
    return op(rows, partitions[0], tf.shape(values), tf.float32)


add("SparseAdd", lambda op, g: op(*sparse(g), *sparse(g), 0.0))
add("SparseSparseMaximum SparseSparseMinimum", lambda op, g: op(*sparse(g), *sparse(g)))
add("SparseAddGrad", gradient_of_sum)
add("SparseSliceGrad", gradient_of_slice)
add(
    "SparseTensorDenseAdd SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv",
    lambda op, g: op(*sparse(g), g.floats(1024, 100, low=1)),
)
add(
    "SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse",
    lambda op, g: op(*sparse(g, 256), [1]),
)
add("SparseSoftmax", lambda op, g: op(*sparse(g, 256)))
add("SparseSplit", lambda op, g: op(1, *sparse(g), 3))
add(
    "SparseMatMul",
    lambda op, g: op(tf.nn.relu(g.floats(64, 256)), g.weights(256, 256), a_is_sparse=True),
)
add(
    "SparseSegmentSumGradV2 SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2",
    lambda op, g: op(*bags(g, g.floats(512, 64)), 8192),
)
add("RaggedFillEmptyRowsGrad", lambda op, g: op(g.distinct(30000, 32768, "int64"), g.floats(32768)))
add("RaggedTensorToVariantGradient", gradient_of_variants)
add("DenseCountSparseOutput", lambda op, g: op(g.ints(128, 32), tf.zeros(0), False))
add("SparseCountSparseOutput", lambda op, g: op(*sparse(g, 512, "int32"), tf.zeros(0), False))
add(
    "RaggedCountSparseOutput",
    lambda op, g: op(splits(g, 256, 16), g.ints(4096), tf.zeros(0), False),
)
add("SerializeSparse", lambda op, g: op(*sparse(g, 4096)))
for name in ("DeserializeSparse", "DeserializeManySparse"):
    together(
        name,
        f"{name} SerializeManySparse",
        lambda op, g: op(Op("SerializeManySparse")(*sparse(g, 128)), tf.float32),
    )
