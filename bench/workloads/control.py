"""Calls, conditionals, loops, lists and tensor arrays, and the ops that have no size."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from workloads import WITHOUT_SIZE, Graph, Op, add, together

for reason, names in {
    "has no tensor": "NoOp ControlTrigger DestroyResourceOp DisableCopyOnRead MutexV2 "
    "MutexLock ConsumeMutexLock",
    "takes and gives a few numbers": "RngReadAndSkip StatelessRandomGetAlg "
    "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg ToBool Timestamp CountUpTo "
    "ResourceCountUpTo DataFormatVecPermute ExtractJpegShape SampleDistortedBoundingBoxV2 "
    "StatelessSampleDistortedBoundingBox DeviceIndex",
    "does nothing unless its caller allows a folder": "ReadFile SummaryWriter "
    "CreateSummaryFileWriter WriteSummary WriteScalarSummary WriteHistogramSummary "
    "FlushSummaryWriter CloseSummaryWriter",
    "no longer runs in TensorFlow": "MutableDenseHashTable",
    "stands for a value that is never read": "FakeParam OptionalNone",
    "hands on a variable's name, which the importer follows": "RefEnter RefExit RefIdentity "
    "RefMerge RefNextIteration RefSwitch",
    "writes one line to the terminal": "Print PrintV2",
    "marks where a value lies, and has no kernel in TensorFlow's CPU sessions": "CopyToMesh "
    "CopyToMeshGrad CrossReplicaSum RecvTPUEmbeddingActivations Relayout RelayoutLike "
    "SendTPUEmbeddingGradients TPUCompilationResult TPUPartitionedInput TPUPartitionedInputV2 "
    "TPUPartitionedOutput TPUPartitionedOutputV2 TPUReplicateMetadata TPUReplicatedInput "
    "TPUReplicatedOutput XlaSharding",
}.items():
    WITHOUT_SIZE |= dict.fromkeys(names.split(), reason)

ROWS, STEPS = (1024, 256), (64, 1024)


def function(body: Any, *like: Any) -> Any:
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in like]
    traced = tf.function(body, autograph=False).get_concrete_function(*specs)
    traced.add_to_graph()
    return traced


def call(op: Op, g: Graph) -> Any:
    x = g.floats(*ROWS)
    double, negate = function(lambda x: x + x, x), function(lambda x: -x, x)
    if op.name == "BatchFunction":
        return op([x], [], double, 1, 1024 * g.scale, 0, [tf.float32])
    if "Call" in op.name:
        return op([x], [tf.float32], double)
    if "If" in op.name:
        return op(g.feed(True), [x], [tf.float32], double, negate)
    return op(g.ints(high=2), [x], [tf.float32], [double, negate])


def loop(op: Op, g: Graph) -> Any:
    state = [tf.constant(0), g.shape(64)[0], g.fixed.floats(1024)]
    goes_on = function(lambda i, count, x: i < count, *state)
    return op(state, goes_on, function(lambda i, count, x: (i + 1, count, x * -1), *state))[2]


add("PartitionedCall StatefulPartitionedCall BatchFunction If StatelessIf Case StatelessCase", call)
add("While StatelessWhile", loop)


def check(op: Op, g: Graph) -> Any:
    x = g.floats(*ROWS)
    with tf.control_dependencies([op(tf.reduce_max(x) < 9, [x])]):
        return tf.size(x)


def optional(op: Op, g: Graph) -> Any:
    held = op([-g.floats(*ROWS)])
    return [Op("OptionalHasValue")(held), Op("OptionalGetValue")(held, [tf.float32], [[None, 256]])]


add("Assert", check)
together("Optional", "OptionalFromValue OptionalHasValue OptionalGetValue", optional)


@contextlib.contextmanager
def tensorflow_1() -> Iterator[None]:
    tf.compat.v1.disable_control_flow_v2()
    try:
        yield
    finally:
        tf.compat.v1.enable_control_flow_v2()


def recurrence(x: Any) -> Any:
    """Reads a row and writes one in each step, as a recurrent layer does."""
    return tf.scan(lambda state, row: tf.tanh(state + row), x, tf.zeros(1024))


def old_recurrence(op: Op, g: Graph) -> Any:
    with tensorflow_1():
        x = g.floats(*STEPS)
        y = recurrence(tf.ensure_shape(x, [None, 1024]))
        return tf.gradients(y, x, y) if op.name == "StackV2" else y


together(
    "TensorArrayLoop",
    "Enter Exit Merge Switch NextIteration LoopCond TensorArrayV3 TensorArrayScatterV3 "
    "TensorArrayReadV3 TensorArrayWriteV3 TensorArrayGatherV3",
    old_recurrence,
)
together("TensorArrayGradient", "StackV2 StackPushV2 StackPopV2 TensorArrayGradV3", old_recurrence)
together(
    "TensorListLoop",
    "TensorListFromTensor TensorListReserve TensorListGetItem TensorListSetItem TensorListStack",
    lambda op, g: recurrence(tf.ensure_shape(g.floats(*STEPS), [None, 1024])),
)
WITHOUT_SIZE |= dict.fromkeys(["StackCloseV2", "TensorArrayCloseV3"], "has no tensor")


def split_array(op: Op, g: Graph) -> Any:
    lengths = g.feed(np.full(64 * g.scale, 16))
    handle, flow = Op("TensorArrayV3")(tf.size(lengths), tf.float32)
    flow = op(handle, g.floats(*ROWS), lengths, flow)
    return Op("TensorArrayConcatV3")(handle, flow, tf.float32), Op("TensorArraySizeV3")(
        handle, flow
    )


def split_list(op: Op, g: Graph) -> Any:
    pieces = op(g.floats(*ROWS), [-1, 256], g.feed(np.full(64 * g.scale, 16)))
    return Op("TensorListConcatV2")(pieces, [-1, 256], tf.zeros(0, tf.int64), tf.float32)


together(
    "TensorArraySplit", "TensorArraySplitV3 TensorArrayConcatV3 TensorArraySizeV3", split_array
)
together("TensorListSplit", "TensorListSplit TensorListConcatV2", split_list)


def push_and_pop(op: Op, g: Graph) -> Any:
    count, row = g.shape(64)[0], tf.ensure_shape(g.fixed.floats(1024), [1024])

    def push(i: Any, items: Any) -> Any:
        return i + 1, Op("TensorListPushBack")(items, row * tf.cast(i, tf.float32))

    def pop(i: Any, items: Any, total: Any) -> Any:
        items, last = Op("TensorListPopBack")(items, [1024], tf.float32)
        return i + 1, items, total + last

    _, full = tf.while_loop(lambda i, _: i < count, push, (0, op([1024], -1, tf.float32)))
    return tf.while_loop(lambda i, *_: i < count, pop, (0, full, row))[2]


together(
    "TensorListPushAndPop", "EmptyTensorList TensorListPushBack TensorListPopBack", push_and_pop
)


def whole_list(op: Op, g: Graph) -> Any:
    x = g.floats(256, 1024)
    count = tf.shape(x)[0]
    if op.name in ("TensorListScatter", "TensorListScatterV2"):
        items = op(x, g.distinct(256, 256), [1024], *[count] * op.name.endswith("V2"))
    else:
        items = Op("TensorListFromTensor")(x, [1024])
    match op.name:
        case "TensorListLength":
            return op(items)
        case "TensorListElementShape":
            return op(items, tf.int32)
        case "TensorListGather":
            return op(items, g.distinct(256, 256), [1024], tf.float32)
        case "TensorListResize":
            items = op(items, count + 16)
        case "TensorListScatterIntoExistingList":
            items = op(items, g.floats(64, 1024), g.distinct(64, 256))
    return Op("TensorListStack")(items, [1024], tf.float32)


add(
    "TensorListScatter TensorListScatterV2 TensorListScatterIntoExistingList TensorListGather "
    "TensorListResize TensorListLength TensorListElementShape",
    whole_list,
)


def counted_loop(op: Op, g: Graph) -> Any:
    x = g.floats(*STEPS)
    return op(0, 16, 1, [x], function(lambda i, y: y * 0.5 + 1, tf.constant(0), x))


def joined_lists(op: Op, g: Graph) -> Any:
    lists = [Op("TensorListFromTensor")(g.floats(64, 16, 64), [16, 64]) for _ in range(2)]
    return op(Op("TensorListConcatLists")(*lists, tf.float32), tf.float32, element_shape=[16, 64])


def pushed_lists(op: Op, g: Graph) -> Any:
    lists = [Op("TensorListFromTensor")(g.floats(64, 1024), [1024]) for _ in range(2)]
    pushed = tf.unstack(op(tf.stack(lists), g.fixed.floats(2, 1024)), 2)
    return [Op("TensorListStack")(it, [1024], tf.float32) for it in pushed]


add("For", counted_loop)
add("TensorListPushBackBatch", pushed_lists)
together("TensorListConcat", "TensorListConcat TensorListConcatLists", joined_lists)
