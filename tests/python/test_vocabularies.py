"""Saved models that preprocess text and features: vocabulary files, tables and Keras layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import headrace
from cases.examples import example
from differential import assert_same

WORDS = np.array([b"a", b"b", b"c", b"a\rb", b"b\r", b"a,1", b""], object)


def save(folder, function, inputs, *tracked):
    root = tf.Module()
    root.tracked = list(tracked)
    specs = [
        tf.TensorSpec([None, *x.shape[1:]], tf.constant(x).dtype, n) for n, x in inputs.items()
    ]
    signature = tf.function(function, autograph=False).get_concrete_function(*specs)
    tf.saved_model.save(root, str(folder), signature)


def compare_saved(folder, function, inputs, *tracked):
    save(folder, function, inputs, *tracked)
    model = headrace.load(folder)
    # The second size makes the batch a symbol.
    for batch in (inputs, {name: x[1:] for name, x in inputs.items()}):
        got = model(**batch)
        for name, wanted in function(*map(tf.constant, batch.values())).items():
            assert_same(got[name], wanted.numpy(), name)


def file_table(path, contents, key, value, **options):
    """`key` and `value` are each a type and a column."""
    path.write_bytes(contents)
    initializer = tf.lookup.TextFileInitializer(str(path), *key, *value, **options)
    return tf.lookup.StaticHashTable(initializer, "?" if value[0] == tf.string else -5)


LINE, NUMBER = (tf.string, -2), (tf.int64, -1)


def test_files_are_read_as_tensorflow_reads_them(tmp_path):
    columns = b"a,1, 0.5\r\nb,+2,1e3,more\nc,-3,inf"
    forms = [
        (b"a\r\nb\r\r\na\rb\nc\n\r", LINE, NUMBER, {}),
        (b"c\nb\na\n\n", LINE, NUMBER, {"vocab_size": 2, "value_index_offset": 10}),
        (b"a\tx\nb\t\n", (tf.string, 0), (tf.string, 1), {}),
        (columns, (tf.string, 0), (tf.int32, 1), {"delimiter": ",", "value_index_offset": 10}),
        (columns, (tf.string, 0), (tf.int64, 1), {"delimiter": ",", "value_index_offset": 10}),
        (columns, (tf.string, 0), (tf.float32, 2), {"delimiter": ","}),
        (columns, NUMBER, LINE, {"vocab_size": 3}),
    ]
    tables = [
        file_table(tmp_path / f"{index}.txt", contents, key, value, **options)
        for index, (contents, key, value, options) in enumerate(forms)
    ]

    def function(words, ids):
        return {
            f"table{index}": table.lookup(words if table.key_dtype == tf.string else ids)
            for index, table in enumerate(tables)
        }

    compare_saved(tmp_path / "model", function, {"words": WORDS, "ids": np.arange(5)}, *tables)


@pytest.fixture
def saved_vocabulary(tmp_path):
    """A model's folder, and its file of two columns."""
    table = file_table(
        tmp_path / "words.txt", b"a\t1\nb\t2\n", (tf.string, 0), (tf.int64, 1), vocab_size=2
    )
    save(tmp_path / "model", lambda words: {"ids": table.lookup(words)}, {"words": WORDS}, table)
    return tmp_path / "model", tmp_path / "model/assets/words.txt"


def test_damaged_files_are_named(saved_vocabulary):
    folder, file = saved_vocabulary
    for contents, reason in [
        (b"", "no entries"),
        (b"a\t1\n", "has 1 lines; expected 2"),
        (b"a\t1\n\r\nb\t2\n", "line 2 is empty"),
        (b"a\t1\nb\n", "line 2: it has 1 columns"),
        (b"a\t1\nb\tx\n", "'x' is not a valid int64"),
        (b"a\t1\na\t2\n", "different values for one key"),
    ]:
        file.write_bytes(contents)
        with pytest.raises(tf.errors.OpError):
            tf.saved_model.load(str(folder))
        with pytest.raises(headrace.Error, match=reason):
            headrace.load(folder)(words=WORDS)


def test_a_link_cannot_leave_the_folder(saved_vocabulary, tmp_path):
    folder, file = saved_vocabulary
    file.rename(folder / "moved.txt")
    file.symlink_to(folder / "moved.txt")
    assert headrace.load(folder)(words=WORDS[:3])["ids"].tolist() == [1, 2, -5]
    file.unlink()
    file.symlink_to(tmp_path / "words.txt")
    with pytest.raises(headrace.Error, match="outside the model's folder"):
        headrace.load(folder)(words=WORDS)


@pytest.mark.parametrize("version", ["", "V2"])
def test_a_path_cannot_leave_the_folder(version, tmp_path):
    def function(path):
        handle = getattr(tf.raw_ops, f"HashTable{version}")(
            key_dtype=tf.string, value_dtype=tf.int64
        )
        fill = getattr(tf.raw_ops, f"InitializeTableFromTextFile{version}")
        with tf.control_dependencies(
            [fill(table_handle=handle, filename=path, key_index=-2, value_index=-1)]
        ):
            return getattr(tf.raw_ops, f"LookupTableSize{version}")(table_handle=handle)

    folder = tmp_path / "model"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        path = tf.compat.v1.placeholder(tf.string, [])
        tf.compat.v1.saved_model.simple_save(
            session, str(folder), {"path": path}, {"size": function(path)}
        )
    for place in (folder / "words.txt", tmp_path / "words.txt", tmp_path / "model.txt"):
        place.write_text("a\nb\n")

    def size(path):
        return headrace.load(folder)(path=np.array(str(path).encode(), object))["size"]

    assert size("words.txt") == size(folder / "words.txt") == 2
    for outside in ("../words.txt", tmp_path / "model.txt", "../words.txt\0/../model/words.txt"):
        with pytest.raises(headrace.Error, match="outside the model's folder"):
            size(outside)


def test_keras_preprocessing(tmp_path):
    text = np.array([b"The film was GREAT!", "Dull, très long plot.".encode(), b""], object)
    ids = np.int64([[12, 7], [36, 36], [-1, 1 << 40]])
    vectorizers = [
        keras.layers.TextVectorization(output_sequence_length=5),
        keras.layers.TextVectorization(ngrams=2, output_mode="tf_idf"),
        keras.layers.TextVectorization(split="character", output_mode="count"),
    ]
    for layer in vectorizers:
        layer.adapt(["the film was dull", "a great plot, a great film"])
    on_text = [
        *vectorizers,
        keras.layers.StringLookup(vocabulary=["The film was GREAT!"], num_oov_indices=3),
        keras.layers.Hashing(64, salt=7),
    ]
    on_ids = [
        keras.layers.IntegerLookup(vocabulary=[36, 12], output_mode="multi_hot"),
        keras.layers.IntegerLookup(vocabulary=[36, 12], num_oov_indices=2),
        keras.layers.Hashing(9, output_mode="count"),
    ]
    crossing = keras.layers.HashedCrossing(1000)

    def function(text, ids):
        results = [layer(text) for layer in on_text] + [layer(ids) for layer in on_ids]
        results.append(crossing((text, ids[:, 0])))
        return {f"layer{index}": result for index, result in enumerate(results)}

    inputs = {"text": text, "ids": ids}
    function(*map(tf.constant, inputs.values()))
    compare_saved(tmp_path, function, inputs, *on_text, *on_ids)


def test_mapping_over_ragged_rows(tmp_path):
    def function(text):
        codes = tf.strings.unicode_decode(text, "UTF-8")
        pairs = tf.map_fn(
            lambda row: tf.stack([row, row * 2], 1)[::2],
            codes,
            fn_output_signature=tf.RaggedTensorSpec([None, 2], tf.int32, 0),
        )
        return {"values": pairs.flat_values, "splits": pairs.row_splits}

    compare_saved(tmp_path, function, {"text": WORDS})


def test_feature_columns(tmp_path):
    columns = tf.feature_column
    tags = columns.categorical_column_with_vocabulary_list("tags", ["red", "x"], num_oov_buckets=2)
    ids = columns.categorical_column_with_identity("ids", 5, default_value=0)
    ages = columns.bucketized_column(columns.numeric_column("age", default_value=1.0), [2.0, 4.0])
    weighted = columns.weighted_categorical_column(tags, "weights")
    crossed = columns.crossed_column([ages, tags, ids], 50)
    hashed = columns.categorical_column_with_hash_bucket("tags", 20)
    dense = [
        ages,
        columns.indicator_column(ids),
        columns.indicator_column(weighted),
        columns.embedding_column(weighted, 3, combiner="sqrtn"),
        columns.embedding_column(crossed, 4, max_norm=0.5),
        columns.embedding_column(hashed, 2),
    ]
    examples = [
        example(age=[3.0], tags=[b"red", b"blue"], weights=[0.5, 2.0], ids=[1, 9, 1]),
        example(),
        example(age=[7.0], tags=[b"x"], weights=[3.0], ids=[4]),
    ]
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        given = v1.placeholder(tf.string, [None])
        parsed = tf.io.parse_example(given, columns.make_parse_example_spec(dense))
        result = v1.feature_column.input_layer(parsed, dense)
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        v1.saved_model.simple_save(
            session, str(tmp_path), {"x": given}, {"y": result}, v1.tables_initializer()
        )
        model = headrace.load(tmp_path)
        for batch in (examples, examples[1:2], examples * 7):
            got = model(x=np.array(batch, object))["y"]
            assert_same(got, session.run(result, {given: batch}), f"{len(batch)} examples")


def test_a_compiled_model_holds_the_files_that_its_calls_read(tmp_path):
    (tmp_path / "words.txt").write_bytes(b"c\nb\na\n")
    asset = tf.saved_model.Asset(str(tmp_path / "words.txt"))

    def function(words):
        table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64, shared_name="t")
        columns = {"key_index": -2, "value_index": -1}
        tf.raw_ops.InitializeTableFromTextFileV2(table_handle=table, filename=asset, **columns)
        missing = tf.constant(-5, tf.int64)
        found = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=words, default_value=missing)
        return {"found": found}

    save(tmp_path / "model", function, {"words": WORDS}, asset)
    (tmp_path / "elsewhere").mkdir()
    headrace.load(tmp_path / "model").compile(tmp_path / "elsewhere" / "model.hrx")
    found = headrace.load(tmp_path / "elsewhere" / "model.hrx")(words=WORDS)["found"]
    assert found.tolist() == [2, 1, 0, -5, -5, -5, -5]
