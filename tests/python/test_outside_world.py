"""The time, `ReadFile` and summaries, which reach only the folder that the caller allows."""

import time

import numpy as np
import pytest
import tensorflow as tf

import headrace
from cases.tables import in_order
from differential import Traced

ops = tf.raw_ops


def name_of(path):
    return np.array(str(path).encode(), object)


def test_each_timestamp_is_read_anew(tmp_path):
    model = Traced(lambda: in_order(tf.timestamp, tf.timestamp), [], tmp_path).load()
    times = [time.time(), *model().values(), *model().values(), time.time()]
    assert times == sorted(times) and times[1] < times[3]


def test_a_file_is_read_only_inside_the_allowed_folder(tmp_path):
    (allowed := tmp_path / "allowed").mkdir()
    (allowed / "inside").write_bytes(b"in\0side")
    (tmp_path / "outside").write_text("outside")
    (allowed / "link").symlink_to(tmp_path / "outside")
    traced = Traced(tf.io.read_file, [name_of("")], tmp_path)
    model = traced.load(files_dir=allowed)
    for name in ["inside", allowed / "inside"]:
        assert model(x0=name_of(name))["y0:0"] == np.array(b"in\0side", object)
    refused = ["../outside", tmp_path / "outside", "link", "missing", ".", "inside\0"]
    other = traced.load(checkpoint_dir=allowed)
    for loaded, name in [*((model, name) for name in refused), (other, allowed / "inside")]:
        with pytest.raises(headrace.RunError, match="files-dir"):
            loaded(x0=name_of(name))


def test_an_asset_is_read_also_from_a_compiled_file(tmp_path):
    (tmp_path / "note").write_text("an asset")
    root = tf.Module()
    root.note = tf.saved_model.Asset(str(tmp_path / "note"))
    read = tf.function(lambda: {"text": tf.io.read_file(root.note)})
    tf.saved_model.save(root, str(tmp_path / "model"), read.get_concrete_function())
    model = headrace.load(tmp_path / "model")
    model.compile(tmp_path / "model.hrx")
    for loaded in (model, headrace.load(tmp_path / "model.hrx")):
        assert loaded()["text"] == b"an asset"


def summaries_in(folder):
    files = sorted(folder.glob("events.out.tfevents.*"))
    events = [event for file in files for event in tf.compat.v1.train.summary_iterator(str(file))]
    assert not events or events[0].file_version == "brain.Event:2"
    return [(event.step, event.summary) for event in events if event.HasField("summary")]


def write_summaries(folder, x):
    writer = {"writer": ops.SummaryWriter(shared_name="writer")}
    opening = {"logdir": folder, "max_queue": 0, "flush_millis": 0, "filename_suffix": ".v2"}
    metadata = tf.compat.v1.SummaryMetadata(display_name="shown").SerializeToString()
    return in_order(
        lambda: ops.CreateSummaryFileWriter(**opening, **writer),
        lambda: ops.WriteSummary(step=1, tensor=x, tag="a", summary_metadata=metadata, **writer),
        lambda: ops.WriteScalarSummary(step=2, tag="b", value=x[1], **writer),
        lambda: ops.WriteHistogramSummary(step=3, tag="c", values=x, **writer),
        lambda: ops.FlushSummaryWriter(**writer),
        lambda: ops.CloseSummaryWriter(**writer),
        lambda: x + 1,
    )


def test_summaries_are_tensorflows_and_only_in_the_allowed_folder(tmp_path):
    x, allowed = np.float32([0, 1.5, -2, 1.5]), tmp_path / "allowed"
    write_summaries(str(tmp_path / "theirs"), tf.constant(x))
    traced = Traced(write_summaries, [name_of(""), x], tmp_path)
    model = traced.load(files_dir=allowed)
    for loaded, folder in [
        (traced.load(), allowed),
        (model, "../other"),
        (model, tmp_path / "other"),
    ]:
        np.testing.assert_array_equal(loaded(x0=name_of(folder), x1=x)["y0:0"], x + 1)
    assert not allowed.exists() and not (tmp_path / "other").exists()
    model(x0=name_of("run"), x1=x)
    assert len(summaries_in(allowed / "run")) == 3
    assert summaries_in(allowed / "run") == summaries_in(tmp_path / "theirs")


def test_a_saved_writer_is_opened_when_the_model_loads(tmp_path):
    root = tf.Module()
    root.writer = tf.summary.create_file_writer(str(tmp_path / "logs"), experimental_trackable=True)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64, "step")])
    def log(step):
        with root.writer.as_default():
            tf.summary.write("twice", step * 2, step)
        return {"next": step + 1}

    tf.saved_model.save(root, str(tmp_path / "model"), log)
    headrace.load(tmp_path / "model").compile(tmp_path / "model.hrx")
    for step, (name, folder) in enumerate(
        [("model", tmp_path), ("model", None), ("model.hrx", tmp_path)]
    ):
        assert headrace.load(tmp_path / name, files_dir=folder)(step=step)["next"] == step + 1
    assert sorted(step for step, _ in summaries_in(tmp_path / "logs")) == [0, 2]
