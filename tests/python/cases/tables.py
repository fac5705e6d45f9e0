"""Lookup tables, each filled and read within one call."""

import inspect
import itertools

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import HOST_MODES, TESTED_ELSEWHERE, Call, case, failure, name_of, ops

TESTED_ELSEWHERE |= dict.fromkeys(
    ["InitializeTableFromTextFile", "InitializeTableFromTextFileV2"], "test_vocabularies.py"
)
NUMBERS = itertools.count()
WORDS = np.array([b"", b"film", b"a word too long to be stored in place", b"\0\xff"], object)


def table(op, keys, values, **attrs):
    """A new table, since those of eager TensorFlow outlive a call."""
    name = f"table{next(NUMBERS)}"
    return op(key_dtype=keys.dtype, value_dtype=values.dtype, shared_name=name, **attrs)


def in_order(*steps):
    """The results of calling each step after the one before."""
    results, last = [], []
    for step in steps:
        with tf.control_dependencies(last):
            last = [item for item in tf.nest.flatten(step()) if item is not None]
        results += filter(tf.is_tensor, last)
    return results


def keys_of(dtype, count):
    return sample(dtype, count) if dtype == "string" else (np.arange(count) - 9).astype(dtype) << 20


def static_lookups(keys, values, wanted, make=ops.HashTableV2, fill=ops.InitializeTableV2):
    find, size = ops.LookupTableFindV2, ops.LookupTableSizeV2
    if make is ops.HashTable:
        fill, find, size = ops.InitializeTable, ops.LookupTableFind, ops.LookupTableSize
    handle = table(make, keys, values)
    return in_order(
        lambda: size(table_handle=handle),
        lambda: fill(table_handle=handle, keys=keys, values=values),
        lambda: fill(table_handle=handle, keys=keys, values=values),
        lambda: [
            size(table_handle=handle),
            *(
                find(table_handle=handle, keys=k, default_value=values[0])
                for k in (wanted, keys[1], keys[:0])
            ),
        ],
    )


@case("HashTableV2", ["string"])
def _(op, dtype):
    for key, value in [
        ("string", "bool"),
        ("string", "string"),
        ("int32", "float64"),
        ("int64", "string"),
        ("int64", "int32"),
    ]:
        inputs = [keys_of(key, 70), sample(value, 70), keys_of(key, 100).reshape(4, 25)]
        yield Call(static_lookups, inputs, modes=HOST_MODES)


@case("InitializeTableV2 LookupTableImportV2 LookupTableFindV2 LookupTableSizeV2", ["string"])
def _(op, dtype):
    fill = op if op is ops.LookupTableImportV2 else ops.InitializeTableV2
    inputs = [WORDS[:3], np.int64([7, 8, 9]), WORDS]
    yield Call(lambda *given: static_lookups(*given, fill=fill), inputs, modes=["exact"])


@case("HashTable InitializeTable LookupTableFind LookupTableSize", ["string"])
def _(op, dtype):
    inputs = [WORDS[:3], np.float32([7, 8, 9]), WORDS]
    yield Call(
        lambda *given: static_lookups(*given, ops.HashTable),
        inputs,
        static_lookups,
        modes=["exact"],
    )


def changes(keys, values):
    handle = (
        table(ops.MutableHashTableV2, keys, values)
        if len(values.shape) == 1
        else table(ops.MutableHashTableOfTensorsV2, keys, values, value_shape=[3])
    )

    def read():
        exported = ops.LookupTableExportV2(
            table_handle=handle, Tkeys=keys.dtype, Tvalues=values.dtype
        )
        # TensorFlow exports in no particular order.
        numbers = tf.strings.to_hash_bucket_fast(tf.as_string(exported.keys), 1 << 40)
        ranks = tf.reduce_sum(tf.cast(numbers[:, None] > numbers, tf.int32), 1)
        chosen = tf.cast(tf.equal(tf.range(tf.size(ranks))[:, None], ranks), tf.int32)
        order = tf.reduce_sum(chosen * tf.range(tf.size(ranks)), 1)
        return [
            *(tf.gather(part, order) for part in exported),
            *(
                ops.LookupTableFindV2(table_handle=handle, keys=keys, default_value=default)
                for default in (values[0], values[::-1])
            ),
        ]

    def insert(part):
        return lambda: ops.LookupTableInsertV2(
            table_handle=handle, keys=keys[part], values=values[::-1][part]
        )

    return in_order(
        lambda: ops.LookupTableFindV2(table_handle=handle, keys=keys, default_value=values[1]),
        insert(slice(0, 2)),
        lambda: ops.LookupTableImportV2(table_handle=handle, keys=keys[3:9], values=values[3:9]),
        insert(slice(7, 30)),
        lambda: ops.LookupTableRemoveV2(table_handle=handle, keys=keys[::3]),
        insert(slice(6, 7)),
        read,
    )


@case("MutableHashTableV2 LookupTableInsertV2 LookupTableRemoveV2 LookupTableExportV2", ["string"])
def _(op, dtype):
    key, value = {
        ops.MutableHashTableV2: ("string", "int64"),
        ops.LookupTableInsertV2: ("int64", "string"),
        ops.LookupTableRemoveV2: ("int32", "float32"),
        ops.LookupTableExportV2: ("string", "bool"),
    }[op]
    yield Call(changes, [keys_of(key, 40), sample(value, 40)], modes=["exact"])


@case("MutableHashTableOfTensorsV2", ["float32", "string"])
def _(op, dtype):
    yield Call(changes, [keys_of("int64", 40), sample(dtype, 40, 3)], modes=["exact"])


@failure("find", WORDS)
def table_is_not_initialized(keys):
    handle = table(ops.HashTableV2, keys, keys)
    return ops.LookupTableFindV2(table_handle=handle, keys=keys, default_value="", name="find")


def fill_and_count(keys, values):
    handle = table(ops.HashTableV2, keys, values)
    return in_order(
        lambda: ops.InitializeTableV2(table_handle=handle, keys=keys, values=values, name="fill"),
        lambda: ops.LookupTableSizeV2(table_handle=handle),
    )


@failure("fill", np.int64([1, 2, 1]), np.int64([5, 6, 7]))
def table_has_two_values_for_a_key(keys, values):
    return fill_and_count(keys, values)


@failure("fill", np.int64([1, 2, 3]), np.int64([5, 6]))
def table_has_too_few_values(keys, values):
    return fill_and_count(keys, values)


@case(
    "MutableHashTable MutableHashTableOfTensors MutableDenseHashTable MutableDenseHashTableV2 "
    "AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors "
    "AnonymousMutableDenseHashTable",
    ["int64"],
)
def _(op, dtype):
    def function(keys, values, wanted, make=op):
        name = name_of(make)
        version = "V2" * (name.startswith("Anonymous") or name.endswith("V2"))
        attrs = {"value_dtype": values.dtype, "shared_name": f"table{next(NUMBERS)}"}
        attrs |= {"key_dtype": keys.dtype, "value_shape": width, "empty_key": np.int64(-1)}
        attrs |= {"deleted_key": np.int64(-2)}
        handle = make(**{k: v for k, v in attrs.items() if k in inspect.signature(make).parameters})
        fill = "LookupTableImport" if make is ops.AnonymousHashTable else "LookupTableInsert"
        return in_order(
            lambda: getattr(ops, fill + version)(table_handle=handle, keys=keys, values=values),
            lambda: getattr(ops, "LookupTableSize" + version)(table_handle=handle),
            lambda: getattr(ops, "LookupTableFind" + version)(
                table_handle=handle, keys=wanted, default_value=-values[0]
            ),
        )

    width = [2] if name_of(op).endswith(("Tensors", "V2")) else []
    for_eager = getattr(ops, name_of(op) + "V2", op)
    inputs = [keys_of(dtype, 5), sample("float32", 5, *width), keys_of(dtype, 8)]
    yield Call(function, inputs, lambda *xs: function(*xs, make=for_eager), modes=HOST_MODES)


@case("LookupTableInsert LookupTableImport LookupTableExport", ["int64"])
def _(op, dtype):
    def function(keys, values, version=""):
        def step(name, **more):
            return lambda: getattr(ops, f"LookupTable{name}{version}")(table_handle=handle, **more)

        handle = table(getattr(ops, "MutableHashTable" + version), keys, values)
        found = in_order(
            step("Insert", keys=keys, values=values),
            step("Import", keys=keys[:2], values=-values[:2]),
            step("Insert", keys=keys[4:], values=values[4:]),
            step("Export", Tkeys=keys.dtype, Tvalues=values.dtype),
        )
        return [tf.gather(part, tf.argsort(found[0])) for part in found]

    inputs = [keys_of(dtype, 5), sample("float32", 5)]
    yield Call(function, inputs, lambda *xs: function(*xs, version="V2"), modes=HOST_MODES)
