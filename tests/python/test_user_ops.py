"""Host ops that a program registers, from Python and from C."""

import gc
import itertools
import subprocess
import weakref

import numpy as np
import pytest

import headrace

NUMBERS = itertools.count()
X = np.float32([1, -2, 3])


def attr(key, value):
    return f'attr {{ key: "{key}" value {{ {value} }} }}'


@pytest.fixture
def name():
    """A name that no other test has registered."""
    return f"Own{next(NUMBERS)}"


@pytest.fixture
def around(graphs):
    """A graph in which compiled code comes before and after the node `mine`."""

    def write(op, *attrs):
        floats = graphs.type_attr("T", "float32")
        return graphs.write(
            graphs.placeholder("x", shape=[-1]),
            graphs.node("doubled", "AddV2", ["x", "x"], floats),
            graphs.node("mine", op, ["doubled"], *attrs),
            graphs.node("y", "Neg", ["mine"], floats),
        )

    return write


def register_unary(name, kernel, **more):
    headrace.register_op(name, kernel, inputs=["x: float"], outputs=["y: float"], **more)


def test_runs_between_compiled_ops_for_any_size(name, around, tmp_path):
    path = around(name)
    with pytest.raises(headrace.UnsupportedError, match=name):
        headrace.load(path)(X)
    register_unary(name, np.cumsum)
    model = headrace.load(path)
    model.compile(tmp_path / "model.hrx")
    for loaded, x in itertools.product([model, headrace.load(tmp_path / "model.hrx")], [X, X[:1]]):
        np.testing.assert_array_equal(loaded(x)["y:0"], -np.cumsum(2 * x), strict=True)
    assert [(op["op"], op["node"]) for op in model.explain(X)["host_ops"]] == [(name, "mine")]


def test_attributes_come_from_the_node_or_their_defaults(name, around):
    seen = {}
    declared = [
        *("scale: float = 0.5", "count: int >= 1 = 3", "flag: bool = true", "U: type = DT_HALF"),
        *("mode: {'a,b', 'c=d'} = 'c=d'", "axes: list(int) = [1, -2]", "words: list(string) = []"),
        *("given: int = 1", "dims: shape", "kinds: list({float, int64})", "off: bool = true"),
    ]
    register_unary(name, lambda x, **given: seen.update(given) or x, attributes=declared)
    attrs = [attr("given", "i: -7"), attr("dims", "shape { dim { size: 2 } dim { size: -1 } }")]
    attrs += [attr("kinds", "list { type: [DT_INT64, DT_FLOAT] }"), attr("off", "b: false")]
    headrace.load(around(name, *attrs))(X)
    assert seen == {
        **{"scale": 0.5, "count": 3, "flag": True, "U": "float16", "mode": b"c=d"},
        **{"axes": [1, -2], "words": [], "given": -7, "dims": [2, -1]},
        **{"kinds": ["int64", "float32"], "off": False},
    }
    with pytest.raises(headrace.ModelError, match="mine.*lacks the attribute 'dims'"):
        headrace.load(around(name))(X)


def test_lists_strings_and_sizes_that_depend_on_data(name, graphs):
    def kernel(*parts):
        joined = np.concatenate(parts)
        return [joined[joined > 0], joined[joined < 0], str(len(joined))]

    headrace.register_op(
        name,
        kernel,
        inputs=["parts: N * T"],
        outputs=["signs: M * T", "count: string"],
        shapes=lambda *parts: [(None,), (None,), ()],
    )
    attrs = [attr("N", "i: 2"), attr("M", "i: 2"), graphs.type_attr("T", "int32")]
    path = graphs.write(
        graphs.placeholder("x", "int32", [-1]), graphs.node("split", name, ["x", "x"], *attrs)
    )
    outputs = headrace.load(path, fetch=["split:0", "split:1", "split:2"])([4, -1, 5])
    assert [value.tolist() for value in outputs.values()] == [[4, 5, 4, 5], [-1, -1], b"6"]


def test_a_stateful_op_runs_in_every_call_though_nothing_reads_it(name, graphs):
    seen = []
    headrace.register_op(
        name, lambda x: seen.append(x.tolist()), inputs=["x: float"], stateful=True
    )
    path = graphs.write(
        graphs.placeholder("x", shape=[3]),
        graphs.node("log", name, ["x"]),
        graphs.node("y", "Identity", ["x", "^log"], graphs.type_attr("T", "float32")),
    )
    model = headrace.load(path)
    model(X), model(2 * X)
    assert seen == [X.tolist(), (2 * X).tolist()]


@pytest.mark.parametrize(
    "kernel, shapes, pattern",
    [
        (lambda x: 1 / 0, None, "ZeroDivisionError"),
        (lambda x: x[:1], None, "size 1 in dimension 0; expected 3"),
        (lambda x: x.astype("int8"), None, "int8"),
        (lambda x: None, None, "output '0'"),
        (lambda x: x, lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: x, lambda x: "wide", "not a shape"),
        (lambda x: x, lambda x: (None, None), r"shape \[3\]"),
    ],
)
def test_errors_name_the_node(name, around, kernel, shapes, pattern):
    register_unary(name, kernel, shapes=shapes)
    with pytest.raises(headrace.Error, match=f"(?s)'mine'.*{pattern}"):
        headrace.load(around(name))(X)


def test_inputs_of_another_type_never_reach_the_kernel(name, around):
    headrace.register_op(name, pytest.fail, inputs=["x: int64"], outputs=["y: float"])
    with pytest.raises(headrace.ModelError, match="'mine'.*float32; expected int64"):
        headrace.load(around(name))(X)


@pytest.mark.parametrize(
    "declaration",
    [
        {"inputs": ["x"]},
        {"outputs": ["y: 2 * float"]},
        {"attributes": ["f: func"]},
        {"attributes": ["n: int = many"]},
        {"attributes": ["T: int"], "inputs": ["x: T"]},
    ],
)
def test_bad_declarations_are_refused(name, declaration):
    with pytest.raises(headrace.InputError, match=name):
        headrace.register_op(name, np.abs, **declaration)


def test_a_name_is_registered_once(name):
    register_unary(name, np.abs)
    for taken in (name, "AddV2"):
        with pytest.raises(headrace.InputError, match=taken):
            register_unary(taken, np.abs)


@pytest.mark.parametrize("version, entries", [("", 0), ("1", 2)])
def test_only_a_versioned_rule_for_shapes_is_cached(name, around, tmp_path, version, entries):
    register_unary(name, np.abs, shapes=lambda x: x, version=version)
    headrace.load(around(name), cache_dir=tmp_path / "cache")(X)
    assert len(list(tmp_path.glob("cache/*"))) == entries


class Total:
    value = 0.0


@pytest.fixture
def totals(name, graphs):
    """Writes a graph whose resources are running totals, and lists those that are alive."""
    alive = weakref.WeakSet()

    def make():
        alive.add(total := Total())
        return total

    def add(total, x):
        total.value += x.sum()
        return x

    ports = {"inputs": ["total: resource", "x: float"], "outputs": ["y: float"]}
    headrace.register_op(f"{name}Make", make, outputs=["total: resource"], stateful=True)
    headrace.register_op(f"{name}Add", add, **ports, stateful=True)
    headrace.register_op(f"{name}Shift", lambda total, x: x + total.value, **ports)
    shared = attr("shared_name", 's: "total"')
    path = graphs.write(
        graphs.placeholder("x", shape=[-1]),
        graphs.node("first", f"{name}Make", [], shared),
        graphs.node("same", f"{name}Make", [], shared),
        graphs.node("other", f"{name}Make", []),
        graphs.node("added", f"{name}Add", ["first", "x"]),
        graphs.node("y", f"{name}Shift", ["same", "added"]),
        graphs.node("z", f"{name}Shift", ["other", "x"]),
    )
    return path, alive


def test_a_resource_belongs_to_its_model_and_lasts_as_long(totals):
    path, alive = totals
    first, second = (headrace.load(path, fetch=["y", "z"]) for _ in range(2))
    for model, total in [(first, 2), (first, 4), (second, 2), (first.clone(), 6)]:
        outputs = model(X)
        np.testing.assert_array_equal([outputs["y"], outputs["z"]], [X + total, X])
    assert len(alive) == 4
    del first, model
    gc.collect()
    assert len(alive) == 2


def test_a_compiled_file_makes_resources_anew_and_refuses_changed_ones(totals, name, tmp_path):
    model = headrace.load(totals[0], fetch="y")
    model.compile(tmp_path / "model.hrx")
    np.testing.assert_array_equal(headrace.load(tmp_path / "model.hrx")(X)["y"], X + 2)
    model(X)
    with pytest.raises(headrace.UnsupportedError, match=f"'{name}Add' has changed a resource"):
        model.compile(tmp_path / "model.hrx")


def test_the_maker_of_a_resource_has_no_other_output(name):
    with pytest.raises(headrace.InputError, match="no other output"):
        headrace.register_op(name, object, outputs=["made: resource", "size: int32"])


def test_from_c_with_either_library(build_dir, command, around, tmp_path):
    def run(library, *arguments):
        words = [build_dir / "bin" / f"c-op-{library}", *arguments]
        done = subprocess.run(words, capture_output=True, text=True)
        return done.stdout + done.stderr

    path, compiled = around("Repeat"), tmp_path / "model.hrx"
    assert run("headrace", path) == "-2 -4 -6 -2 -4 -6 in 1 run\n"
    assert run("headrace", path, compiled) == ""
    assert run("headrace-runtime", compiled) == "-2 -4 -6 -2 -4 -6 in 1 run\n"
    assert "'Repeat'; register it" in command("run", compiled, "--shape", "x=3", status=1).stderr
    failure = run("headrace", around("Repeat", attr("times", "i: -1")))
    assert failure == "node 'mine': cannot repeat that often\n"


def test_from_cpp(build_dir, around):
    def run(*attrs):
        words = [build_dir / "bin" / "cpp-op", around("Scale", *attrs)]
        return subprocess.run(words, capture_output=True, text=True).stdout

    assert run() == "-4 -8 "
    assert run(attr("factor", "f: 0.25")) == "-0.5 -1 "
    assert run(attr("factor", "f: 0")) == "node 'mine': nothing would be left"
