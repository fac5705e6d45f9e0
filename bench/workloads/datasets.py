"""Pipelines of tf.data that a call makes and uses up."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from workloads import WITHOUT_SIZE, Graph, Op, together

for reason, names in {
    "only says how TensorFlow is to run a pipeline": "PrefetchDataset OptionsDataset ModelDataset "
    "OptimizeDataset MaxIntraOpParallelismDataset PrivateThreadPoolDataset RewriteDataset",
    "is an earlier version of an op that has a workload, and becomes the same code": "BatchDataset "
    "PaddedBatchDataset ParallelMapDataset IteratorV2 AnonymousIterator AnonymousIteratorV2",
    "has no tensor": "DeleteIterator",
}.items():
    WITHOUT_SIZE |= dict.fromkeys(names.split(), reason)

Dataset = tf.data.Dataset


def total(data: Any) -> Any:
    return data.reduce(0.0, lambda most, x: tf.maximum(most, tf.reduce_max(x)))


def pipeline(name: str, ops: str, use: Callable[[Any], Any]) -> None:
    def apply(op: Op, g: Graph) -> Any:
        x = tf.ensure_shape(g.floats(256, 256), [None, 256])
        return use(Dataset.from_tensor_slices(x))

    together(name, ops, apply)


def first_two(rows: Any) -> Any:
    def take() -> Any:
        iterator = iter(rows.batch(64))
        return next(iterator), iterator.get_next_as_optional().get_value()

    return tf.function(take, autograph=False)()


pipeline(
    "DatasetMap",
    "TensorSliceDataset MapDataset ParallelMapDatasetV2 ScanDataset ReduceDataset",
    lambda rows: total(rows.map(tf.abs).map(tf.sqrt, 2).scan(0.0, lambda s, x: (x[0], x + s))),
)
pipeline(
    "DatasetFilter",
    "FilterDataset TakeWhileDataset TakeDataset SkipDataset",
    lambda rows: total(
        rows.skip(3).filter(lambda x: x[0] > 0).take_while(lambda y: y[0] < 99).take(-1)
    ),
)
pipeline(
    "DatasetZip",
    "ZipDataset RangeDataset ConcatenateDataset RepeatDataset FlatMapDataset TensorDataset",
    lambda rows: total(
        rows.concatenate(rows).repeat(2).enumerate().flat_map(lambda _, x: Dataset.from_tensors(x))
    ),
)
pipeline(
    "DatasetBatch",
    "BatchDatasetV2 ParallelBatchDataset UnbatchDataset",
    lambda rows: total(rows.batch(8).unbatch().batch(32, num_parallel_calls=2)),
)
pipeline(
    "DatasetPaddedBatch",
    "PaddedBatchDatasetV2 DatasetToSingleElement",
    lambda rows: rows.map(lambda x: x[x > 0]).padded_batch(2**16).get_single_element(),
)
pipeline(
    "DatasetIterator",
    "AnonymousIteratorV3 MakeIterator IteratorGetNext IteratorGetNextAsOptional",
    first_two,
)
