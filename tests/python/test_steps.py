"""The graph of steps that `explain` reports, and their timeline from `bench --trace`."""

import json

import numpy as np
import pytest
import tensorflow as tf

import headrace

TRIPS = 3
SQUARE = tf.TensorSpec([8, 8], tf.float32, "x")


def save(path, function, *specs, **variables):
    root = tf.Module()
    root.kept = variables
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs or [SQUARE])
    tf.saved_model.save(root, str(path), concrete)
    return path


def label(step):
    """The last part of its node's name."""
    return step.get("node", step["name"]).rpartition("/")[2]


def edges_of(report, key="sources"):
    """Leaves out copies, which the compiler is free to make."""
    steps = {step["id"]: step for step in report["steps"]}

    def sources(step, key):
        for source in map(steps.get, step[key]):
            yield from sources(source, "sources") if source["kind"] == "copy" else [label(source)]

    shown = [step for step in steps.values() if step["kind"] != "copy"]
    return {(source, label(step)) for step in shown for source in sources(step, key)}


def regions_around(report, name):
    index = next(step for step in report["steps"] if label(step) == name)["region"]
    kinds = []
    while index is not None:
        kinds.insert(0, report["regions"][index]["kind"])
        index = report["regions"][index]["parent"]
    return kinds


def product(a, b, name):
    return tf.raw_ops.MatMul(a=a, b=b, name=name)


@pytest.fixture(scope="module")
def looping(tmp_path_factory):
    def step(i, x):
        text = tf.strings.as_string(product(x, x, "inner"), name="write")
        return i + 1, tf.strings.to_number(text, name="read")

    def function(x):
        x = product(x, x, "before")
        x = tf.while_loop(lambda i, x: i < TRIPS, step, [0, x], name="loop")[1]
        return {"y": product(x, x, "after")}

    return save(tmp_path_factory.mktemp("looping"), function)


def test_edges_follow_values_though_buffers_are_reused(tmp_path):
    def function(x):
        a = product(x, x, "a")
        b = tf.nn.softmax(product(a, a, "b"), name="soft")
        return {"y": product(b, a, "c"), "z": tf.cumsum(b, name="sums")}

    report = headrace.load(save(tmp_path, function)).explain()
    assert edges_of(report) == {
        *[("x", "a"), ("a", "b"), ("b", "soft"), ("soft", "c"), ("a", "c"), ("c", "y")],
        *[("soft", "sums"), ("sums", "z")],
    }


def test_a_kernel_with_two_results_feeds_the_users_of_both(tmp_path):
    def function(x):
        a = tf.cumsum(x, name="a")
        first, second = tf.sin(a, name="both"), tf.cos(a, name="both")
        return {"y": tf.cumsum(first, name="b"), "z": tf.cumsum(second, name="c")}

    report = headrace.load(save(tmp_path, function)).explain()
    (both,) = [step for step in report["steps"] if label(step).startswith("both")]
    assert both["results"] == [{"dtype": "float32", "elements": 64}] * 2
    assert {(label(both), "b"), (label(both), "c")} <= edges_of(report)


def test_a_loop_carries_a_value_back(looping):
    report = headrace.load(looping).explain()
    assert edges_of(report) == {
        *[("x", "before"), ("before", "inner"), ("inner", "write"), ("write", "read")],
        *[("read", "inner"), ("read", "after"), ("before", "after"), ("after", "y")],
    }
    assert [regions_around(report, name) for name in ("before", "write", "after")] == [
        [],
        ["loop"],
        [],
    ]
    for step in report["steps"]:
        if step["kind"] == "host":
            assert step["reason"] and step["cluster"] is None
        elif step["kind"] == "contraction":
            assert step["node"] in report["clusters"][step["cluster"]]["nodes"]


def test_a_branch_has_a_decision_and_cases(tmp_path):
    def function(x, flag):
        cases = [lambda: product(x, x, "yes"), lambda: tf.cumsum(x, name="no")]
        return {"y": product(tf.cond(flag, *cases, name="choice"), x, "after")}

    flag = tf.TensorSpec([], tf.bool, "flag")
    report = headrace.load(save(tmp_path, function, SQUARE, flag)).explain()
    assert edges_of(report) == {
        *[("flag", "choice"), ("x", "yes"), ("x", "no")],
        *[("yes", "after"), ("no", "after"), ("x", "after"), ("after", "y")],
    }
    assert regions_around(report, "choice") == ["conditional"]
    assert regions_around(report, "yes") == regions_around(report, "no") == ["conditional", "case"]
    assert regions_around(report, "after") == []


def test_an_integer_that_becomes_a_size_is_a_source(tmp_path):
    def function(x, rows):
        return {"y": tf.cumsum(x[:rows], name="sums")}

    rows = tf.TensorSpec([], tf.int32, "rows")
    report = headrace.load(save(tmp_path, function, SQUARE, rows)).explain()
    assert ("rows", "sums") in edges_of(report, "size_sources")


def test_steps_name_their_variables(tmp_path):
    total = tf.Variable(np.ones((8, 8), np.float32), name="total")

    def function(x):
        y = product(x, total, "use")
        total.assign(tf.cumsum(y, name="update"))
        return {"y": y}

    report = headrace.load(save(tmp_path, function, total=total)).explain()
    assert "use" in [label(step) for step in report["steps"] if step["reads"] == ["total"]]
    assert [label(step) for step in report["steps"] if step["writes"] == ["total"]] == ["update"]


def test_a_compiled_file_reports_the_same_steps(looping, tmp_path):
    model = headrace.load(looping)
    model.compile(tmp_path / "m.hrx")
    assert headrace.load(tmp_path / "m.hrx").explain()["steps"] == model.explain()["steps"]


class TestTrace:
    @pytest.fixture
    def trace(self, command, tmp_path):
        """For each track's name, its slices as (depth, category, name). Checks that they nest."""

        def trace(model, *flags):
            command("bench", model, *flags, "--trace", tmp_path / "trace.json")
            events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
            tracks = {}
            for track in (event for event in events if event["ph"] == "M"):
                slices = tracks[track["args"]["name"]] = []
                now = depth = 0
                for event in events:
                    if event["tid"] != track["tid"] or event is track:
                        continue
                    assert round(event["ts"] * 1000) >= now
                    now = round((event["ts"] + event.get("dur", 0)) * 1000)
                    if event["ph"] != "E":
                        slices.append((depth, event.get("cat"), event["name"].rpartition("/")[2]))
                    depth += {"B": 1, "E": -1, "X": 0, "i": 0}[event["ph"]]
                assert depth == 0
            return tracks

        return trace

    def test_each_trip_of_a_loop_is_there(self, trace, looping):
        (slices,) = trace(looping, "--shape", "x=8x8", "--calls", 2).values()
        trip = [(2, "contraction", "inner"), (2, "host", "write"), (2, "host", "read")]
        call = [(0, "call", "serving_default"), (1, "contraction", "before"), (1, "loop", "loop")]
        call += [*trip * TRIPS, (1, "contraction", "after")]
        assert [entry for entry in slices if entry[1] != "copy"] == call * 2

    def test_each_device_has_a_track(self, trace, tmp_path):
        model = save(tmp_path / "model", lambda x: {"y": tf.reduce_sum(x * x, name="total")})
        mesh = ["--mesh", "batch=2", "--layout", "x=batch,unsharded"]
        tracks = trace(model, "--shape", "x=8x8", "--calls", 1, *mesh)
        assert list(tracks) == ["device 0", "device 1"]
        assert all((1, "collective", "total") in slices for slices in tracks.values())

    def test_a_long_loop_is_cut_short_and_says_so(self, trace, tmp_path):
        def function(x):
            return tf.while_loop(lambda i, x: i < 300_000, lambda i, x: (i + 1, tf.sin(x)), [0, x])

        (slices,) = trace(save(tmp_path / "m", function), "--shape", "x=8x8", "--calls", 2).values()
        assert 10_000 < len(slices) < 200_000
        assert slices[-1] == (1, None, "the trace is full")
