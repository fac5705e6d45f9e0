"""Graphs for `test_attributes.py` whose outcomes depend on attributes that `op_cases.py` does not
reach. Each function gets a scratch folder, and gives the tensors to fetch."""

import functools

import numpy as np
import tensorflow as tf

import xla_calls
from cases.tables import in_order
from older_datasets import older_datasets

v1, ops = tf.compat.v1, tf.raw_ops
GRAPHS = []
ROWS = np.float32([[1, 2], [3, 4]])
FLOATS = {"element_dtype": tf.float32}


def graph(function):
    GRAPHS.append(function)
    return function


def graph_for_each(*values):
    return lambda function: GRAPHS.extend(functools.partial(function, value) for value in values)


def variable(value, name, **attrs):
    """A handle and the op that gives it its value."""
    attrs = {"shape": np.shape(value), "shared_name": name} | attrs
    handle = ops.VarHandleOp(dtype=tf.constant(value).dtype, **attrs)
    return handle, ops.AssignVariableOp(resource=handle, value=value)


def node(op, inputs, types, **attrs):
    """For an op that has no Python function, or whose function wants more than a probe needs."""
    values = {name: v1.AttrValue(**value) for name, value in attrs.items()}
    inputs = [tf.convert_to_tensor(x) for x in inputs]
    return v1.get_default_graph().create_op(op, inputs, types, name="node", attrs=values).outputs


def concrete(function, *arguments):
    traced = tf.function(function, autograph=False).get_concrete_function(*arguments)
    traced.add_to_graph()
    return traced


@graph
def inputs(folder):
    return v1.placeholder_with_default(ROWS, [2, 2], "x0")


@graph
def functions(folder):
    x = tf.constant(1.0)
    sine, test = concrete(tf.sin, x), concrete(lambda x: x > 0.5, x)
    one = {"input": [x], "Tout": [x.dtype]}
    return [
        *(
            op(cond=x, then_branch=sine, else_branch=sine, **one)
            for op in [ops.If, ops.StatelessIf]
        ),
        *(op(branch_index=0, branches=[sine], **one) for op in [ops.Case, ops.StatelessCase]),
        *(op(input=[x], cond=test, body=sine) for op in [ops.While, ops.StatelessWhile]),
        *(
            op(args=[x], Tout=[x.dtype], f=sine)
            for op in [ops.PartitionedCall, ops.StatefulPartitionedCall]
        ),
        ops.BatchFunction(
            in_tensors=[x],
            captured_tensors=[],
            f=sine,
            Tout=[x.dtype],
            num_batch_threads=1,
            max_batch_size=1,
            batch_timeout_micros=1,
        ),
    ]


@graph
def frames(folder):
    limit = tf.constant(3)
    step = ops.Assign(ref=ops.VariableV2(shape=[], dtype=tf.int32), value=1)
    v1.disable_control_flow_v2()
    try:
        return tf.while_loop(lambda i: i < limit, lambda i: (i + step,), [0])
    finally:
        v1.enable_control_flow_v2()


@graph
def lists(folder):
    empty = ops.EmptyTensorList(element_shape=[2], max_num_elements=-1, **FLOATS)
    full = ops.TensorListReserve(element_shape=[2], num_elements=2, **FLOATS)
    read = {"input_handle": full, "element_shape": [2], **FLOATS}
    optional = ops.OptionalFromValue(components=[ROWS])
    return [
        ops.TensorListLength(input_handle=empty),
        ops.TensorListLength(
            input_handle=ops.TensorListSetItem(input_handle=full, index=0, item=ROWS[0])
        ),
        ops.TensorListElementShape(input_handle=full, shape_type=tf.int32),
        ops.TensorListGetItem(index=0, **read),
        ops.TensorListGather(indices=[0], **read),
        ops.TensorListPopBack(**read)[1],
        ops.TensorListStack(**read),
        ops.TensorListConcatV2(leading_dims=[], **read),
        ops.OptionalGetValue(optional=optional, output_types=[tf.float32], output_shapes=[[2, 2]]),
    ]


@graph
def value_of_an_untaken_branch(folder):
    return ops.FakeParam(dtype=tf.float32, shape=[])


@graph
def arrays(folder):
    handle, flow = ops.TensorArrayV3(size=1, dtype=tf.float32, clear_after_read=False)
    flow = ops.TensorArrayWriteV3(handle=handle, index=0, value=ROWS, flow_in=flow)
    array = {"handle": handle, "flow_in": flow, "dtype": tf.float32}
    first, flow = ops.TensorArrayGradV3(handle=handle, flow_in=flow, source="a")
    flow = ops.TensorArrayWriteV3(handle=first, index=0, value=ROWS, flow_in=flow)
    second, flow = ops.TensorArrayGradV3(handle=handle, flow_in=flow, source="a")
    stack = ops.StackV2(max_size=-1, elem_type=tf.float32)
    return [
        ops.TensorArrayReadV3(index=0, **array),
        ops.TensorArrayGatherV3(indices=[0], **array),
        ops.TensorArrayConcatV3(**array),
        ops.TensorArrayReadV3(handle=second, index=0, flow_in=flow, dtype=tf.float32),
        in_order(
            lambda: ops.StackPushV2(handle=stack, elem=ROWS),
            lambda: ops.StackPopV2(handle=stack, elem_type=tf.float32),
        ),
    ]


@graph
def resource_variables(folder):
    handle, assigned = variable(ROWS, "v", container="c")
    twin = ops.VarHandleOp(dtype=tf.float32, shape=[2, 2], shared_name="v", container="c")
    read = {"resource": twin, "dtype": tf.float32}
    scatters = ["Update", "Add", "Sub", "Min", "Max"]
    return in_order(
        lambda: assigned,
        *(
            functools.partial(
                getattr(ops, f"ResourceScatterNd{how}"), ref=handle, indices=[[0]], updates=ROWS[:1]
            )
            for how in scatters
        ),
        lambda: ops.ReadVariableOp(**read),
        lambda: ops.ResourceGather(indices=[0], **read),
        lambda: ops.ResourceGatherNd(indices=[[0]], **read),
        lambda: ops.VariableShape(input=handle),
    )


@graph
def sparse_steps(folder):
    (var, accum, linear), assigned = zip(*(variable(ROWS, name) for name in "abc"), strict=True)
    step = {"var": var, "accum": accum, "lr": 1.0, "grad": ROWS, "indices": [0, 1]}
    ftrl = {"linear": linear, "l1": 0.0, "l2": 0.0, "lr_power": -0.5, **step}
    return in_order(
        lambda: assigned,
        lambda: ops.ResourceSparseApplyAdagrad(**step),
        lambda: ops.ResourceSparseApplyAdagradV2(epsilon=0.1, **step),
        lambda: ops.ResourceSparseApplyFtrl(**ftrl),
        lambda: ops.ResourceSparseApplyFtrlV2(l2_shrinkage=0.1, **ftrl),
        lambda: ops.ReadVariableOp(resource=var, dtype=tf.float32),
    )


@graph
def resized_resource(folder):
    handle, assigned = variable(ROWS, "v", shape=[None, 2])
    return in_order(
        lambda: assigned,
        lambda: ops.AssignVariableOp(resource=handle, value=ROWS[:1], validate_shape=True),
        lambda: ops.ReadVariableOp(resource=handle, dtype=tf.float32),
    )


@graph
def destroyed_twice(folder):
    handle, assigned = variable(ROWS, "v", shape=[None, 2])
    return in_order(
        lambda: assigned,
        lambda: ops.DestroyResourceOp(resource=handle),
        lambda: ops.DestroyResourceOp(resource=handle, ignore_lookup_error=False),
        lambda: tf.constant(0),
    )


@graph_for_each(ops.Variable, ops.VariableV2)
def reference_variables(make, folder):
    first, twin = (
        make(shape=[None, 2], dtype=tf.float32, shared_name="v", container="c") for _ in range(2)
    )
    return in_order(
        lambda: ops.Assign(ref=first, value=ROWS),
        lambda: ops.Assign(ref=first, value=ROWS[:1], validate_shape=False),
        lambda: tf.identity(twin),
    )


def dense_table(key_dtype, **attrs):
    empty, deleted = tf.unstack(tf.constant([-1, -2], key_dtype))
    return ops.MutableDenseHashTableV2(empty_key=empty, deleted_key=deleted, **attrs)


@graph
def summaries(folder):
    writer = ops.SummaryWriter()
    return in_order(lambda: ops.CloseSummaryWriter(writer=writer), lambda: tf.constant(0))


@graph_for_each(
    ops.MutableHashTableV2,
    functools.partial(ops.MutableHashTableOfTensorsV2, value_shape=[1]),
    functools.partial(dense_table, value_shape=[1]),
)
def table_shared_by_node_name(make, folder):
    def table():
        return make(key_dtype=tf.int64, value_dtype=tf.int64, use_node_name_sharing=True, name="t")

    def fill():
        values = np.int64([1] if make is ops.MutableHashTableV2 else [[1]])
        ops.LookupTableInsertV2(table_handle=table(), keys=np.int64([1]), values=values)
        return 0

    def count():
        return ops.LookupTableSizeV2(table_handle=table())

    return in_order(*(tf.function(step, autograph=False) for step in (fill, count)))


@graph_for_each(
    (ops.HashTable, ops.InitializeTableFromTextFile, ops.LookupTableSize),
    (ops.HashTableV2, ops.InitializeTableFromTextFileV2, ops.LookupTableSizeV2),
)
def vocabulary(kinds, folder):
    make, fill, count = kinds
    (path := folder / "words.txt").write_text("a\nb\n")
    table = make(key_dtype=tf.string, value_dtype=tf.int64)
    return in_order(
        lambda: fill(table_handle=table, filename=str(path), key_index=-2, value_index=-1),
        lambda: count(table_handle=table),
    )


@graph
def restoring(folder):
    prefix = str(folder / "none")
    return ops.RestoreV2(
        prefix=prefix, tensor_names=["v"], shape_and_slices=["2 0,2"], dtypes=[tf.float32]
    )


@graph
def merging(folder):
    prefix = str(folder / "none")
    return in_order(
        lambda: ops.MergeV2Checkpoints(checkpoint_prefixes=[prefix], destination_prefix=prefix),
        lambda: tf.constant(0),
    )


@graph
def assertion(folder):
    return in_order(lambda: ops.Assert(condition=False, data=[ROWS]), lambda: tf.constant(0))


@graph
def explicit_paddings(folder):
    image = ROWS[None, ..., None]
    window = {"strides": [1] * 4, "padding": "EXPLICIT", "explicit_paddings": [0] * 8}
    return [
        ops.Conv(input=image, filter=ROWS[..., None, None], **window),
        ops.MaxPool(input=image, ksize=[1] * 4, **window),
    ]


@graph
def recovered_jpeg(folder):
    return ops.DecodeJpeg(contents=b"not an image", try_recover_truncated=True)


@graph
def oldest_top_k(folder):
    tf.import_graph_def(v1.GraphDef(versions={"producer": 6}))
    return ops.TopK(input=ROWS, k=1)


@graph
def xla_ops(folder):
    return xla_calls.every_op(*map(tf.constant, xla_calls.INPUTS))


@graph
def replicas(folder):
    return [
        ops.TPUReplicatedOutput(input=ROWS, num_replicas=1),
        ops.TPUPartitionedOutput(inputs=ROWS, num_splits=1),
        ops.TPUPartitionedOutputV2(inputs=ROWS, num_splits=1, partition_dims=[1, 1]),
    ]


@graph
def fused_ops(folder):
    floats = {"type": tf.float32.as_datatype_enum}
    steps = {"list": {"s": [b"FusedBatchNorm", b"LeakyRelu"]}}
    shared = {"T": floats, "num_args": {"i": 4}, "fused_ops": steps}
    statistics = [ROWS[0]] * 4
    return [
        node("_FusedMatMul", [ROWS, ROWS, *statistics], [tf.float32], **shared),
        node(
            "_FusedConv2D",
            [ROWS[None, None], ROWS[None, None], *statistics],
            [tf.float32],
            TArgs={"list": {"type": [floats["type"]] * 4}},
            num_host_args={"i": 0},
            strides={"list": {"i": [1] * 4}},
            padding={"s": b"EXPLICIT"},
            explicit_paddings={"list": {"i": [0] * 8}},
            **shared,
        ),
    ]


@graph_for_each(
    lambda rows: rows.map(tf.sin).map(tf.cos, 2).prefetch(1).with_options(tf.data.Options()),
    lambda rows: rows.filter(lambda row: row[0] > 1).take_while(lambda row: row[0] > 1),
    lambda rows: rows.concatenate(rows.skip(1)).take(2).repeat(2),
    lambda rows: rows.batch(2).batch(2, num_parallel_calls=2).unbatch().padded_batch(2),
    lambda rows: rows.enumerate().scan(0.0, lambda total, pair: (total, pair[1])),
    lambda rows: rows.flat_map(tf.data.Dataset.from_tensors),
    older_datasets,
)
def datasets(transform, folder):
    @tf.function(autograph=False)
    def use():
        data = transform(tf.data.Dataset.from_tensor_slices(ROWS))
        total = data.reduce(0.0, lambda total, x: total + tf.reduce_sum(x))
        return total, next(iter(data)), tf.data.Dataset.from_tensors(1.0).get_single_element()

    return use()
