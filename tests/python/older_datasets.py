"""The ops that earlier versions of tf.data put in a pipeline."""

import tensorflow as tf

ops = tf.raw_ops


def older_datasets(rows):
    """Doubles the vectors of floats in `rows`, batches them, and pads batches of those."""

    def about(rank):
        return {"output_types": [tf.float32], "output_shapes": [[None] * rank]}

    double = tf.function(lambda row: row * 2).get_concrete_function(tf.TensorSpec([None]))
    double.add_to_graph()
    data = tf.data.experimental.to_variant(rows)
    for op, settings in [
        (ops.ParallelMapDataset, {"other_arguments": [], "num_parallel_calls": 2, "f": double}),
        (ops.ModelDataset, {}),
        (ops.OptimizeDataset, {"optimizations": ["noop_elimination"]}),
        (ops.MaxIntraOpParallelismDataset, {"max_intra_op_parallelism": 1}),
        (ops.PrivateThreadPoolDataset, {"num_threads": 1}),
    ]:
        data = op(input_dataset=data, **settings, **about(1))
    data = ops.PaddedBatchDataset(
        input_dataset=ops.BatchDataset(input_dataset=data, batch_size=2, **about(2)),
        batch_size=2,
        padded_shapes=[tf.constant([-1, 6], tf.int64)],
        padding_values=[1.0],
        output_shapes=[[None] * 3],
    )
    # TensorFlow fails to rewrite a pipeline that has these two ops.
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    options.autotune.enabled = False
    return tf.data.experimental.from_variant(data, tf.TensorSpec([None] * 3)).with_options(options)
