"""Plans on a mesh: what moves, what each device computes and holds, and in which order."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.dtensor.python import gen_dtensor_ops as dtensor

import headrace
from differential import Traced, assert_same, eager, sample


def weight(*shape, seed=0):
    return sample("float32", *shape, seed=seed, low=-1, high=1) / shape[0] ** 0.5


def kinds_of(report):
    return [collective["kind"] for collective in report["collectives"]]


def flops_of(report):
    return sum(kernel["flops"] for kernel in report["kernels"])


def plan_of(function, inputs, folder, layouts, mesh="d=4", **options):
    """Checks the answer with exact sizes and with unknown ones, and gives the exact code's plan."""
    traced, wanted = Traced(function, inputs, folder), eager(function, inputs)
    options |= {"mesh": mesh, "layouts": {f"x{i}": it for i, it in enumerate(layouts) if it}}
    named = {f"x{i}": x for i, x in enumerate(inputs)}
    for specialize in ("never", "always"):
        model = traced.load(specialize=specialize, **options)
        outputs = model(**named)
        for name, theirs in zip(traced.fetch, wanted, strict=True):
            assert_same(outputs[name], theirs, f"{name}, specialize={specialize}", tolerance=8)
    return model.explain(**named)


@pytest.mark.parametrize("layout", ["a+b,any,any", "any,b+a,any", "a,b,any"])
def test_dense_layers_keep_any_sharding_of_their_rows(layout, tmp_path):
    def block(x):
        return tf.tensordot(tf.tanh(tf.tensordot(x, weight(8, 16), 1)), weight(16, 8), 1)

    report = plan_of(block, [sample("float32", 7, 11, 8)], tmp_path, [layout], mesh="a=2,b=2")
    assert kinds_of(report) == []
    assert report["bytes_moved"] == 0


def test_blocks_that_end_inside_a_row_only_shift(tmp_path):
    x = sample("float32", 2, 60)
    report = plan_of(lambda x: tf.reshape(tf.sin(x), [2, 6, 10]) + 1, [x], tmp_path, ["any,d"])
    assert kinds_of(report) == ["halo"]


@pytest.mark.parametrize("layout", ["d,any,any", "any,d,any", "any,any,d"])
def test_each_device_draws_its_own_random_bits(layout, tmp_path):
    def dropout(x, seed):
        return tf.nn.experimental.stateless_dropout(x, 0.3, seed)

    x = sample("float32", 15, 31, 63)
    report = plan_of(dropout, [x, np.int32([1, 2])], tmp_path, [layout])
    drawn = max(kernel["bytes"] for kernel in report["kernels"] if kernel["kind"] == "random")
    assert drawn < x.nbytes / 2


def filter_gradient(x):
    return tf.raw_ops.Conv2DBackpropFilter(
        input=x, filter_sizes=[3, 3, 4, 4], out_backprop=tf.sin(x), strides=[1] * 4, padding="SAME"
    )


def resize_gradients(x):
    return (
        tf.raw_ops.ResizeBilinearGrad(grads=x, original_image=x[:, :5, :3]),
        tf.raw_ops.ResizeNearestNeighborGrad(grads=x, size=[5, 3]),
    )


ROWS, IMAGES = sample("float32", 3, 401), sample("float32", 6, 16, 8, 4)


@pytest.mark.parametrize(
    ("function", "x", "layout", "most_bytes"),
    [
        (lambda x: tf.math.top_k(tf.round(x), 5), ROWS, "any,d", 3 * 3 * 5 * 4),
        (lambda x: tf.cumsum(x, 1) / 20, ROWS, "any,d", 3 * 4),
        (filter_gradient, IMAGES, "any,d,any,any", 2 * 6 * 8 * 4 * 4 + 9 * 16 * 4),
        (resize_gradients, IMAGES, "d,any,any,any", 0),
        (tf.linalg.inv, np.eye(3, dtype="float32") * 9 + IMAGES[:, :3, :3, 0], "d,any,any", 0),
        (tf.strings.to_number, ROWS[0, :9].astype("S").astype(object), "d", 0),
    ],
    ids=["top_k", "scan", "filter", "resize", "matrices", "strings"],
)
def test_an_op_needs_no_whole_operand(function, x, layout, most_bytes, tmp_path):
    assert plan_of(function, [x], tmp_path, [layout])["bytes_moved"] <= most_bytes


def test_segments_are_summed_where_their_rows_are(tmp_path):
    inputs = [sample("float32", 4001, 16), sample("int32", 4001, low=-1, high=7)]
    report = plan_of(
        lambda x, ids: tf.math.unsorted_segment_sum(x, ids, 8) / 30, inputs, tmp_path, ["d,any"]
    )
    assert report["bytes_moved"] == 8 * 16 * 4


def test_a_table_sends_only_the_rows_that_are_asked_for(tmp_path):
    def step(table, ids):
        return tf.tensor_scatter_nd_sub(table, ids[:, None], tf.tanh(tf.gather(table, ids)))

    table, ids = sample("float32", 9001, 32), sample("int32", 2001, low=0, high=9000)
    report = plan_of(step, [table, ids], tmp_path, ["d,any", "d"])
    assert kinds_of(report) == ["lookup", "reduce_scatter", "route"]
    assert report["bytes_moved"] < 3 * 501 * 32 * 4
    ids[-1] = 9001
    model = Traced(step, [table, ids], tmp_path).load(
        mesh="d=4", layouts={"x0": "d,any", "x1": "d"}
    )
    with pytest.raises(headrace.Error, match="9001"):
        model(x0=table, x1=ids)


def test_partial_sums_are_reduced_once(tmp_path):
    def function(x):
        def step(trip, total):
            return trip + 1, total + tf.matmul(x[trip], tf.sin(x[trip]), transpose_a=True) / 4

        total = tf.while_loop(lambda trip, _: trip < 3, step, [0, tf.ones([6, 6])])[1]
        return tf.reduce_sum(tf.ones([6, 6]) + total * 0.5 - tf.transpose(x[0]) @ x[1], 0)

    x = sample("float32", 3, 10, 6, low=-1, high=1)
    traced = Traced(function, [x], tmp_path, sized=True)
    model = traced.load(mesh="d=4", layouts={"x0": "any,d,any"})
    assert_same(model(x)["y0:0"], eager(function, [x])[0], "y", tolerance=8)
    assert [(it["bytes"], it["in_loop"]) for it in model.explain(x)["collectives"]] == [(24, False)]


def test_sums_over_different_axes_stay_apart(tmp_path):
    def function(x, y):
        return tf.reduce_sum(tf.reduce_sum(tf.sin(x), 0) + tf.reduce_sum(tf.sin(y), 0))

    inputs = [sample("float32", 8, 5, seed=seed) for seed in range(2)]
    plan_of(function, inputs, tmp_path, ["a+b,any", "a,any"], mesh="a=2,b=2")


def test_an_infinite_scale_is_applied_to_the_whole_sum(tmp_path):
    def function(table, ids, scales):
        return tf.reduce_sum(tf.gather(table, ids) * scales, 0)

    inputs = [np.ones((8, 3), "float32"), np.int32([1, 6]), np.float32([[np.inf], [2]])]
    plan_of(function, inputs, tmp_path, ["d,any", "unsharded"])


@pytest.mark.parametrize(("narrow_group", "element_bytes"), [(3, 4), (4, 2)])
def test_a_small_group_sums_narrow_floats(narrow_group, element_bytes, tmp_path):
    x = np.ones((12, 5), tf.bfloat16.as_numpy_dtype)
    report = plan_of(
        lambda x: tf.reduce_sum(x, 0), [x], tmp_path, ["d,any"], narrow_group=narrow_group
    )
    assert report["bytes_moved"] == 5 * element_bytes


def test_an_unknown_batch_stays_sharded_through_loops_and_branches(tmp_path):
    def recur(x):
        def step(trip, state):
            return trip + 1, tf.tanh(state @ weight(4, 4) + x[:, trip])

        state = tf.while_loop(lambda trip, _: trip < tf.shape(x)[1], step, [0, x[:, 0]])[1]
        return tf.cond(tf.shape(x)[1] > 2, lambda: state @ weight(4, 4), lambda: -state)

    model = Traced(recur, [IMAGES[0]], tmp_path).load(
        mesh="d=3", layouts={"x0": "d,any,any"}, specialize="never"
    )
    assert kinds_of(model.explain(x0=(None, None, 4))) == []
    model.compile(tmp_path / "any.hrx", x0=(None, None, 4))
    stored = headrace.load(tmp_path / "any.hrx")
    for batch, length in [(7, 3), (1, 2), (0, 4), (12, 1)]:
        x = sample("float32", batch, length, 4)
        assert_same(stored(x)["y0:0"], eager(recur, [x])[0], f"{batch} rows", tolerance=8)


def test_devices_share_one_clock_and_one_summary(tmp_path):
    def function(x):
        writer = tf.raw_ops.SummaryWriter(shared_name="log")
        settings = {"max_queue": 1, "flush_millis": 1, "filename_suffix": ""}
        opened = tf.raw_ops.CreateSummaryFileWriter(writer=writer, logdir=str(logs), **settings)
        with tf.control_dependencies([opened]):
            written = tf.raw_ops.WriteScalarSummary(writer=writer, step=1, tag="once", value=2.0)
        with tf.control_dependencies([written]):
            return tf.sin(x) + tf.timestamp()

    logs, x = tmp_path / "logs", np.zeros(8)
    logs.mkdir()
    model = Traced(function, [x], tmp_path).load(mesh="d=4", layouts={"x0": "d"}, files_dir=logs)
    assert len(set(model(x)["y0:0"])) == 1
    assert sum(file.read_bytes().count(b"once") for file in logs.iterdir()) == 1


def test_micro_batches_flow_through_the_stages(tmp_path):
    def pipeline(x):
        outputs = []
        for y in tf.unstack(x, 4):
            for stage in range(3):
                y = dtensor.relayout(y, f"sharding_specs:unsharded, mesh:s{stage}|d=1|{stage}")
                y = tf.tanh(y @ weight(64, 64, seed=stage))
            outputs.append(y)
        return outputs

    x = sample("float32", 4, 256, 64)
    report = Traced(pipeline, [x], tmp_path).load().explain(x)
    senders = [it["mesh"] for it in report["collectives"]]
    assert len(senders) == 8
    assert senders.index(1) <= 2


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """An Adam step of a small transformer with dropout, and TensorFlow's first losses."""
    keras.utils.set_random_seed(0)
    ids = keras.Input([None], dtype="int32")
    x = keras.layers.Embedding(40, 64)(ids)
    for _ in range(2):
        attended = keras.layers.MultiHeadAttention(4, 16, dropout=0.1)(x, x)
        x = keras.layers.LayerNormalization()(x + attended)
        x += keras.layers.Dense(64)(keras.layers.Dense(256, activation="gelu")(x))
    model, optimizer = keras.Model(ids, keras.layers.Dense(40)(x)), keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    @tf.function(autograph=False, input_signature=[tf.TensorSpec([None, None], "int32", "x")])
    def step(x):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(x, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return {"loss": loss}

    root, folder = tf.Module(), tmp_path_factory.mktemp("training")
    root.state = [variable.value for variable in [*model.variables, *optimizer.variables]]
    tf.saved_model.save(root, str(folder), step)
    batches = [sample("int32", *shape, low=0, high=39) for shape in [(7, 5), (2, 9), (4, 4)]]
    return folder, [(x, step(x)["loss"].numpy()) for x in batches]


@pytest.mark.parametrize(
    "options",
    [
        {"layouts": {"x": "a,b", "dense*/kernel": "a+b,any"}},
        {"link_latency": 1e-9, "limits": {"memory": "1MB"}},
    ],
    ids=["given", "automatic"],
)
def test_one_compile_trains_on_every_shape(training, options):
    folder, steps = training
    model = headrace.load(folder, mesh="a=2,b=2", specialize="never", **options)
    for x, loss in steps:
        assert_same(model(x)["loss"], loss, f"the loss for {x.shape}", tolerance=30)
    assert model.inspect()["code"]["waits"] == 1


@pytest.mark.sweep
@pytest.mark.parametrize("layout", ["d,any", "any,d"])
def test_each_device_does_its_share_of_a_training_step(training, layout):
    alone = flops_of(headrace.load(training[0]).explain(x=(31, 31)))
    report = headrace.load(training[0], mesh="d=16", layouts={"x": layout}).explain(x=(31, 31))
    assert flops_of(report) < 1.1 * alone * 2 / 31


def test_sharded_weights_are_dropped_between_their_uses(training):
    layouts = {"x": "d,any", "dense*/kernel": "d,any", "multi*/[qkv]*/kernel": "d,any,any"}
    report = headrace.load(training[0], mesh="d=16", layouts=layouts).explain(x=(16, 1))
    largest = 64 * 256 * 4
    assert report["arena_bytes"] < 6 * largest


def test_the_flags_of_an_automatic_plan_give_that_plan(training):
    chosen = headrace.load(training[0], mesh="a=4,b=2").explain(x=(4, 64))
    flags = [word.removeprefix("--layout ") for word in chosen["layout_flags"] if "=" in word]
    layouts = dict(flag.rsplit("=", 1) for flag in flags)
    pasted = headrace.load(training[0], mesh="a=4,b=2", layouts=layouts).explain(x=(4, 64))
    assert pasted["collectives"] == chosen["collectives"] != []
    assert pasted["predicted_seconds"] == chosen["predicted_seconds"]


def test_an_automatic_plan_divides_attention_by_heads(training):
    """Dividing the units of each head instead would sum every score over the devices."""
    report = headrace.load(training[0], mesh="d=2", link_latency=1e-9).explain(x=(1, 16))
    layouts = {it["layout"] for it in report["variables"] if it["name"].endswith("query/kernel")}
    assert layouts == {"unsharded,d,unsharded"}
