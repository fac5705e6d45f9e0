"""Ops that are other ops in another spelling, and order statistics."""

import numpy as np
import tensorflow as tf

from cases.optimizers import after_resource_update
from cases.strings import call, texts
from differential import sample
from op_cases import Call, awkward, case, failure, ops, positional

FLOAT = ["float32"]


@case("GuaranteeConst DeepCopy", FLOAT)
def _(op, dtype):
    yield call(positional(op), sample(dtype, 3, 5))


@case("ToBool", FLOAT)
def _(op, dtype):
    def function(x, words):
        return [op(input=it) for it in (x, x[:0], x[0], x[1], x[2], words[0], words[1])]

    yield call(function, np.float32([0, 2, np.nan]), texts("", "0"))


@case("DeviceIndex", FLOAT)
def _(op, dtype):
    def function(x):
        choices = [["GPU", "CPU"], ["CPU"], ["GPU", "TPU"]]
        return [x + tf.cast(op(device_names=names), dtype) for names in choices]

    yield call(function, sample(dtype, 3))


@case("AccumulateNV2", FLOAT)
def _(op, dtype):
    inputs = [sample(dtype, 3, 5, seed=seed) for seed in range(3)]
    yield Call(lambda *xs: op(inputs=xs, shape=[3, 5]), inputs, lambda *xs: tf.add_n(xs))


@case("ParallelConcat", FLOAT)
def _(op, dtype):
    def function(*xs):
        return op(values=[tf.ensure_shape(x, [1, 5]) for x in xs], shape=[2, 5])

    inputs = [sample(dtype, 1, 5, seed=seed) for seed in range(2)]
    yield Call(function, inputs, lambda *xs: tf.concat(xs, 0))


@case("InplaceAdd InplaceSub InplaceUpdate", FLOAT)
def _(op, dtype):
    # TensorFlow writes to the op's own input, so that is a copy.
    inputs = [sample(dtype, 5, 3), np.int32([4, -4, 7, 4]), sample(dtype, 4, 3, seed=1)]
    yield call(lambda x, i, v: op(x=ops.DeepCopy(x=x), i=i, v=v), *inputs)


@case("Reverse", FLOAT)
def _(op, dtype):
    yield call(lambda x: op(tensor=x, dims=[True, False, True]), sample(dtype, 2, 3, 5))


FORMATS = [{}, {"src_format": "NCDHW", "dst_format": "WHDNC"}]


@case("DataFormatDimMap", ["int32"])
def _(op, dtype):
    yield call(lambda x: [op(x=x, **formats) for formats in FORMATS], np.arange(-4, 4, dtype=dtype))


@case("DataFormatVecPermute", ["int32"])
def _(op, dtype):
    def function(x):
        deep = [op(x=part, **FORMATS[1]) for part in (x, x[:3, 0])]
        return [op(x=x[:4, 0]), op(x=x[:2], dst_format="NCWH"), *deep]

    yield call(function, np.arange(10, dtype=dtype).reshape(5, 2))


@case("UnravelIndex", ["int64"])
def _(op, dtype):
    yield call(
        lambda i, dims: [op(indices=i, dims=dims), op(indices=i[1], dims=dims)],
        np.int64([0, 17, 59, 22]),
        np.int64([3, 1, 4, 5]),
    )


@failure("unravel", np.int32([6]))
def unraveled_past_the_end(i):
    return tf.unravel_index(i, [2, 3], name="unravel")


@failure("unravel", np.int32([-1]))
def unraveled_before_the_start(i):
    return tf.unravel_index(i, [2, 3], name="unravel")


@case("FusedPadConv2D FusedResizeAndPadConv2D", FLOAT)
def _(op, dtype):
    def function(x, w):
        shared = {"input": x, "filter": w, "paddings": [[0, 0], [1, 2], [2, 0], [0, 0]]}
        first = {"mode": "REFLECT", "strides": [1, 1, 1, 1], "padding": "VALID"}
        second = {"mode": "SYMMETRIC", "strides": [1, 2, 2, 1], "padding": "SAME"}
        if op is ops.FusedResizeAndPadConv2D:
            shared["size"], second["resize_align_corners"] = [7, 9], True
        return op(**shared, **first), op(**shared, **second)

    # In a batch of small images, TensorFlow takes the first for all of them.
    inputs = [sample(dtype, 1, 5, 6, 3), sample(dtype, 3, 3, 3, 4)]
    yield call(function, *inputs)._replace(tolerance=4)


@case("SparseMatMul", FLOAT)
def _(op, dtype):
    def function(a, b):
        return op(a=a, b=b, transpose_b=True), op(a=a, b=a, transpose_a=True, a_is_sparse=True)

    yield call(function, np.maximum(sample(dtype, 4, 5), 0), sample(dtype, 3, 5))


@case("NthElement", ["float32", "float64", "float16", "int32", "int64", "int8", "uint32"])
def _(op, dtype):
    def function(x):
        places = [(0, False), (7, False), (3, True), (0, True), (20, True)]
        return [op(input=x, n=n, reverse=flag) for n, flag in places] + [op(input=x[0], n=9)]

    x = awkward(dtype)
    yield Call(function, [np.where(x == x, x, x[0, -1])])


@case("ApproxTopK", FLOAT)
def _(op, dtype):
    def function(x):
        return op(input=x, k=3), op(input=x, k=2, reduction_dimension=0, is_max_k=False)

    def plain(x):
        values, places = tf.math.top_k(-tf.transpose(x), 2)
        return tf.math.top_k(x, 3), -tf.transpose(values), tf.transpose(places)

    yield call(function, sample(dtype, 5, 19))._replace(plain=plain)


@case("HistogramFixedWidth", ["float32", "int32"])
def _(op, dtype):
    def function(x, ends):
        return [op(values=x, value_range=ends, nbins=n, dtype=tf.int64) for n in (1, 7, 10, 30)]

    values = np.r_[np.arange(-30, 31) / 10, sample(dtype, 40)].astype(dtype)
    yield call(function, values, np.array([-1, 2], dtype))


@failure("bins", np.float32([1, np.nan]))
def histogram_of_nan(x):
    return tf.histogram_fixed_width(x, [0.0, 1.0], name="bins")


@case("BoostedTreesBucketize", FLOAT)
def _(op, dtype):
    def plain(x, ends):
        return tf.minimum(tf.searchsorted(ends, x), 2), tf.zeros_like(x, tf.int32)

    yield Call(
        lambda x, ends: op(float_values=[x, x], bucket_boundaries=[ends, ends[:0]]),
        [np.float32([-1, 0, 0.5, 1, 2, 9]), np.float32([0, 1, 2])],
        plain,
    )


@case("For", FLOAT)
def _(op, dtype):
    def function(x, limit):
        step = tf.function(lambda i, y: y * 0.5 + tf.cast(i, dtype), autograph=False)
        body = step.get_concrete_function(tf.TensorSpec([], tf.int32), tf.TensorSpec([None], dtype))
        body.add_to_graph()
        ranges = [(1, limit, 2), (limit, -1, -1), (limit, limit, 0)]
        return [op(start=a, limit=b, delta=c, input=[x], body=body) for a, b, c in ranges]

    yield call(function, sample(dtype, 5), np.array(6, "int32"))


@case("TemporaryVariable DestroyTemporaryVariable", FLOAT)
def _(op, dtype):
    def function(x):
        ref = ops.TemporaryVariable(shape=[5], dtype=dtype, var_name="t")
        ref = ops.AssignAdd(ref=ops.Assign(ref=ref, value=x), value=x * x)
        return ops.DestroyTemporaryVariable(ref=ref, var_name="t")

    yield Call(function, [sample(dtype, 5)], lambda x: x + x * x)


def count_resource(x, limit=5, name=None):
    old = []

    def step(handle):
        old.append(ops.ResourceCountUpTo(resource=handle, limit=limit, T=x.dtype, name=name))
        return old[0]

    return after_resource_update([tf.ensure_shape(x, [])], step), old


@case("CountUpTo ResourceCountUpTo", ["int64"])
def _(op, dtype):
    def count_reference(x):
        ref = ops.VariableV2(shape=[], dtype=dtype)
        old = op(ref=ops.Assign(ref=ref, value=x), limit=5)
        with tf.control_dependencies([old]):
            return tf.identity(ref), old

    function = count_reference if op is ops.CountUpTo else count_resource
    yield Call(function, [np.array(4, dtype)], count_resource)


@failure("count", np.array(5, "int32"))
def count_past_the_limit(x):
    return count_resource(x, name="count")


@case("MutexV2 MutexLock ConsumeMutexLock", FLOAT)
def _(op, dtype):
    def function(x):
        lock = ops.MutexLock(mutex=ops.MutexV2())
        with tf.control_dependencies([lock]):
            y = x * 2
        with tf.control_dependencies([y]):
            done = ops.ConsumeMutexLock(mutex_lock=lock)
        with tf.control_dependencies([done]):
            return y + 1

    yield call(function, sample(dtype, 5))._replace(plain=lambda x: x * 2 + 1)
