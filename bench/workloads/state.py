"""Variables, optimizers, tables, checkpoints and random numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from workloads import Graph, Op, add, together

WEIGHTS, TABLE = (512, 256), (4096, 64)
SLOTS = {"var", "accum", "accum_update", "linear", "m", "v", "vhat", "mg", "ms", "mom"}


def variable(op: Op, g: Graph, shape: tuple[int, int], value: float = 2) -> Any:
    is_resource = op.name.startswith("Resource") or op.name.endswith("VariableOp")
    return g.variable(*shape, value=value, kind="VarHandleOp" if is_resource else "VariableV2")


def after(update: Any, target: Any) -> Any:
    """Some rows of the updated variable. Fetching all would take longer than the update."""
    with tf.control_dependencies([update]):
        if target.dtype == tf.resource:
            return Op("ResourceGather")(target, np.arange(0, 512, 32), tf.float32)
        return tf.gather(target, np.arange(0, 512, 32))


def updating(shape: tuple[int, int], update: Callable[[Op, Graph, Any], Any]) -> Any:
    def apply(op: Op, g: Graph) -> Any:
        target = variable(op, g, shape)
        return after(update(op, g, target), target)

    return apply


def optimize(op: Op, g: Graph) -> Any:
    is_sparse = "Sparse" in op.name

    def operand(name: str) -> Any:
        if name in SLOTS:
            return variable(op, g, TABLE if is_sparse else WEIGHTS, 0.1 if name == "mg" else 2)
        if name in ("grad", "delta"):
            return g.floats(1024, 64) if is_sparse else g.floats(*WEIGHTS)
        return g.distinct(1024, 4096) if name == "indices" else {"lr_power": -0.5}.get(name, 0.5)

    operands = [operand(name) for name in op.required]
    return after(op(*operands), operands[0])


RULES = "GradientDescent Momentum Adam AdaMax Adagrad AdagradV2 Adadelta RMSProp CenteredRMSProp"
for rule in [*RULES.split(), "Ftrl", "FtrlV2"]:
    add(f"Apply{rule} ResourceApply{rule}", optimize)
add(
    "ResourceApplyKerasMomentum ResourceApplyAdamWithAmsgrad ResourceSparseApplyAdagrad "
    "ResourceSparseApplyAdagradV2 ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2 "
    "ResourceSparseApplyMomentum ResourceSparseApplyKerasMomentum ResourceSparseApplyRMSProp "
    "ResourceSparseApplyAdadelta SparseApplyAdagrad SparseApplyFtrl",
    optimize,
)
add(
    "Assign AssignAdd AssignSub AssignVariableOp AssignAddVariableOp AssignSubVariableOp",
    updating((1024, 256), lambda op, g, target: op(target, g.floats(1024, 256))),
)


def rows(g: Graph) -> Any:
    return g.floats(2048, 64, low=0.99, high=1.01)


add(
    "ScatterUpdate ScatterAdd ScatterSub ResourceScatterUpdate ResourceScatterAdd "
    "ResourceScatterSub ResourceScatterMul ResourceScatterDiv ResourceScatterMin "
    "ResourceScatterMax ScatterMul ScatterDiv ScatterMin ScatterMax",
    updating(TABLE, lambda op, g, target: op(target, g.distinct(2048, 4096), rows(g))),
)
add(
    "ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMin "
    "ResourceScatterNdMax ScatterNdUpdate ScatterNdAdd ScatterNdSub",
    updating(TABLE, lambda op, g, target: op(target, g.distinct(2048, 4096)[:, None], rows(g))),
)
add(
    "StridedSliceAssign ResourceStridedSliceAssign",
    updating(
        (1024, 256),
        lambda op, g, target: op(target, [0, 0], [0, 128], [1, 1], g.floats(1024, 128), end_mask=1),
    ),
)
add(
    "ResourceGather",
    lambda op, g: op(g.fixed.variable(*TABLE), g.ints(4096, high=4096), tf.float32),
)
add(
    "ResourceGatherNd",
    lambda op, g: op(g.fixed.variable(*TABLE), g.ints(4096, 1, high=4096), tf.float32),
)
together(
    "ReadVariableOp",
    "ReadVariableOp VarHandleOp",
    lambda op, g: op(g.variable(1024, 256), tf.float32) + g.floats(),
)
add("Variable VariableV2", lambda op, g: g.variable(1024, 256, kind=op.name) + g.floats())
add("VarIsInitializedOp VariableShape", lambda op, g: op(g.variable(1024, 256)))
add("IsVariableInitialized", lambda op, g: op(g.variable(1024, 256, kind="VariableV2")))


def static_table(g: Graph, version: str, keys: Any) -> Any:
    table = Op(f"HashTable{version}")(keys.dtype, tf.int64, shared_name="table")
    values = tf.range(tf.size(keys, tf.int64))
    g.initializers.append(Op(f"InitializeTable{version}")(table, keys, values))
    return table


def find(op: Op, g: Graph) -> Any:
    count = 4096 * g.scale
    table = static_table(g, "V2" * op.name.endswith("V2"), tf.as_string(tf.range(count)))
    keys = np.array([b"%d" % key for key in g.uniform(4096) * count * 1.2], object)
    return op(table, g.feed(keys), np.int64(-1))


def find_number(op: Op, g: Graph) -> Any:
    table = static_table(g, "V2", tf.range(8192 * g.scale, dtype=tf.int64))
    return op(table, g.ints(8192, high=9999 * g.scale, dtype="int64"), np.int64(-1))


def table_size(op: Op, g: Graph) -> Any:
    keys = tf.as_string(tf.range(4096 * g.scale))
    return op(static_table(g, "V2" * op.name.endswith("V2"), keys))


def read_vocabulary(op: Op, g: Graph) -> Any:
    version, path = "V2" * op.name.endswith("V2"), g.folder / f"words{g.scale}.txt"
    path.write_text("".join(f"word{number}\n" for number in range(4096 * g.scale)))
    table = Op(f"HashTable{version}")(tf.string, tf.int64, shared_name="table")
    whole_line, line_number = -2, -1
    g.initializers.append(op(table, str(path), whole_line, line_number))
    return Op(f"LookupTableSize{version}")(table)


def fill_table(op: Op, g: Graph) -> Any:
    version, count = "V2" * op.name.endswith("V2"), 4096 * g.scale
    keys = tf.constant([b"word%d" % number for number in range(count)])
    return Op(f"LookupTableSize{version}")(static_table(g, version, keys))


def at_load(apply: Callable[[Op, Graph], Any]) -> Any:
    """A table is filled only once, so each call must load the model anew."""

    def marked(op: Op, g: Graph) -> Any:
        g.times_loading = True
        return apply(op, g)

    return marked


together("LookupTableFind", "LookupTableFind HashTable", find)
together("LookupTableFindV2", "LookupTableFindV2 HashTableV2", find)
add("LookupTableFindV2", find_number, "int64")
add("LookupTableSize LookupTableSizeV2", table_size)
add("InitializeTable InitializeTableV2", at_load(fill_table))
add("InitializeTableFromTextFile InitializeTableFromTextFileV2", at_load(read_vocabulary))


def mutable_table(op: Op, g: Graph) -> Any:
    """Of 4096 rows at the smaller size. Each call leaves it as large as it was."""
    width = [16] if op.name == "MutableHashTableOfTensorsV2" else []
    table = (
        op(tf.int64, tf.float32, value_shape=width, shared_name="table")
        if width
        else Op("MutableHashTableV2")(tf.int64, tf.float32, shared_name="table")
    )
    count, insert = 4096 * g.scale, Op("LookupTableInsertV2")
    everything = tf.range(count, dtype=tf.int64)
    g.initializers.append(insert(table, everything, tf.ones([count, *width])))
    if op.name == "LookupTableExportV2":
        return [tf.reduce_sum(part) for part in op(table, tf.int64, tf.float32)]
    keys, steps = g.distinct(2048, 4096, "int64"), []
    if op.name == "LookupTableRemoveV2":
        steps.append(op(table, keys))
    if op.name.startswith("LookupTable"):
        with tf.control_dependencies(steps):
            write = op if op.name == "LookupTableImportV2" else insert
            steps, keys = [write(table, keys, g.floats(2048))], keys[:16]
    with tf.control_dependencies(steps):
        return Op("LookupTableFindV2")(table, keys, tf.zeros(width))


add(
    "MutableHashTableV2 MutableHashTableOfTensorsV2 LookupTableInsertV2 LookupTableRemoveV2 "
    "LookupTableImportV2 LookupTableExportV2",
    mutable_table,
)


def other_table(op: Op, g: Graph) -> Any:
    """Each call puts the same 2048 entries into it."""
    name = op.name if "HashTable" in op.name else "MutableHashTable"
    version = "V2" * (name.startswith("Anonymous") or name.endswith("V2"))
    width = [16] * ("Tensors" in name)
    given = {"empty_key": np.int64(-1), "deleted_key": np.int64(-2)}
    given |= {"key_dtype": tf.int64, "value_dtype": tf.float32}
    make = Op(name)
    table = make(*map(given.get, make.required), **({"value_shape": width} if width else {}))
    imports = op.name in ("AnonymousHashTable", "LookupTableImport")
    write, keys = (
        Op(f"LookupTable{'Import' if imports else 'Insert'}{version}"),
        g.distinct(2048, 4096, "int64"),
    )
    with tf.control_dependencies([write(table, keys, g.floats(2048, *width))]):
        if op.name == "LookupTableExport":
            return [tf.reduce_max(part) for part in op(table, tf.int64, tf.float32)]
        return Op(f"LookupTableFind{version}")(table, keys, tf.zeros(width))


add(
    "MutableHashTable MutableHashTableOfTensors MutableDenseHashTableV2 "
    "AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors "
    "AnonymousMutableDenseHashTable LookupTableInsert LookupTableImport LookupTableExport",
    other_table,
)


def temporary(op: Op, g: Graph) -> Any:
    ref = Op("Assign")(op([1024 * g.scale, 256], tf.float32, var_name="t"), g.floats(1024, 256))
    return Op("DestroyTemporaryVariable")(Op("AssignAdd")(ref, g.floats(1024, 256)), "t")


together("TemporaryVariable", "TemporaryVariable DestroyTemporaryVariable", temporary)


def checkpoint(op: Op, g: Graph) -> Any:
    """Saves a tensor as a shard, as `tf.train.Saver` does, and reads it back."""
    prefix = str(g.folder / f"saved{g.scale}")
    shard = Op("ShardedFilename")(f"{prefix}_temp/part", 0, 1)
    with tf.control_dependencies([Op("SaveV2")(shard, ["x"], [""], [g.floats(512, 256)])]):
        merged = Op("MergeV2Checkpoints")([shard], prefix)
    with tf.control_dependencies([merged]):
        (restored,) = Op("RestoreV2")(prefix, ["x"], [""], [tf.float32])
    target = g.variable(512, 256)
    return after(Op("AssignVariableOp")(target, restored), target)


together("Checkpoint", "SaveV2 ShardedFilename MergeV2Checkpoints RestoreV2", checkpoint)

DRAWS, SEEDS = (128, 256), {"seed": 1, "seed2": 2}


def seed(g: Graph) -> Any:
    return g.feed(np.array([7, 11], "int32"))


def stream(g: Graph) -> list[Any]:
    """A key, a counter and an algorithm."""
    return [g.feed(np.array([7], "uint64")), g.feed(np.array([0, 11], "uint64")), 1]


add(
    "RandomUniform RandomStandardNormal TruncatedNormal",
    lambda op, g: op(g.shape(*DRAWS), tf.float32, **SEEDS),
)
add("RandomUniformInt", lambda op, g: op(g.shape(*DRAWS), 0, 1000, **SEEDS))
add("RandomShuffle", lambda op, g: op(g.floats(4096, 16), **SEEDS))
add("Multinomial", lambda op, g: op(g.floats(16, 1000), 4, **SEEDS))
add("StatelessMultinomial", lambda op, g: op(g.floats(16, 1000), 4, seed(g)))
add(
    "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal",
    lambda op, g: op(g.shape(*DRAWS), seed(g)),
)
add("StatelessRandomUniformFullInt", lambda op, g: op(g.shape(*DRAWS), seed(g), dtype=tf.int32))
add("StatelessRandomUniformInt", lambda op, g: op(g.shape(*DRAWS), seed(g), 0, 1000))
add(
    "StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2 "
    "StatelessRandomUniformFullIntV2",
    lambda op, g: op(g.shape(*DRAWS), *stream(g)),
)
add("StatelessRandomUniformIntV2", lambda op, g: op(g.shape(*DRAWS), *stream(g), 0, 1000))
add("StatelessShuffle", lambda op, g: op(g.floats(4096, 16), *stream(g)))
add("StatelessRandomGammaV2", lambda op, g: op(g.shape(4096), seed(g), 2.5))
add("StatelessRandomGammaV3", lambda op, g: op(g.shape(4096), *stream(g), 2.5))
add("StatelessRandomBinomial", lambda op, g: op(g.shape(2048), seed(g), 50.0, 0.3))
add("RandomGamma RandomPoissonV2", lambda op, g: op(g.shape(4096), 2.5, **SEEDS))
add("StatelessRandomPoisson", lambda op, g: op(g.shape(4096), seed(g), 25.0, tf.int32))
# TensorFlow's numbers depend on its threads, so only their bounds are compared.
add(
    "ParameterizedTruncatedNormal",
    lambda op, g: abs(op(g.shape(8192), 0.0, 1.0, -1.0, 2.0, **SEEDS)) <= 2,
)
add(
    "StatelessParameterizedTruncatedNormal",
    lambda op, g: abs(op(g.shape(8192), seed(g), 0.0, 1.0, -1.0, 2.0)) <= 2,
)


def classes(g: Graph) -> Any:
    return g.ints(4096, 1, high=5000, dtype="int64")


def candidates(op: Op, g: Graph) -> Any:
    weights = {"unigrams": list(range(1, 5001))} if "Unigram" in op.name else {}
    return op(classes(g), 1, 512, True, 5000, **weights, **SEEDS)


add("UniformCandidateSampler LogUniformCandidateSampler FixedUnigramCandidateSampler", candidates)
add("ComputeAccidentalHits", lambda op, g: op(classes(g), g.fixed.distinct(512, 5000, "int64"), 1))
