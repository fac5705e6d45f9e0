"""`bench --profile`: what it counts, and that its roofline follows from the peaks it reports."""

import json
import math
import re

import numpy as np
import pytest
import tensorflow as tf

WIDTH, ROWS, LAYERS = 256, 128, 3
LAYER_BYTES = 4 * WIDTH * WIDTH
UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    root = tf.Module()
    root.layers = [
        tf.Variable(rng.random((WIDTH, WIDTH), np.float32) / WIDTH) for _ in range(LAYERS)
    ]

    def dense(x):
        for layer in root.layers:
            x = tf.matmul(x, layer)
        return x

    functions = {
        "dense": dense,
        "square": lambda x: x * x,
        "text": lambda x: tf.strings.as_string(x[:1, :4]),
    }
    spec = tf.TensorSpec([None, WIDTH], tf.float32, "x")
    signatures = {
        name: tf.function(lambda x, f=f: {"y": f(x)}, autograph=False).get_concrete_function(spec)
        for name, f in functions.items()
    }
    path = tmp_path_factory.mktemp("profiled")
    tf.saved_model.save(root, str(path), signatures)
    return path


@pytest.fixture
def bench(command, model):
    def bench(signature, *flags, rows=ROWS):
        flags = ["--signature", signature, "--shape", f"x={rows}x{WIDTH}", *flags]
        return command("bench", model, *flags, "--calls", 3, "--profile").stdout

    return bench


@pytest.fixture
def profile(bench):
    return lambda *arguments, **named: json.loads(bench(*arguments, "--json", **named))


def seconds_per_byte(found, how, working_set):
    measured = found["peaks"]["bandwidths"]
    sizes = [entry["working_set"] for entry in measured]
    return np.interp(working_set, sizes, [1 / entry[how] for entry in measured])


def products(found):
    return [step for step in found["steps"] if step["kind"] == "contraction"]


def test_a_product_counts_its_operations_and_bytes(profile):
    found = profile("dense")
    assert sum(step["flops"] for step in products(found)) == LAYERS * 2 * ROWS * WIDTH**2
    for step in products(found):
        panel = int(re.search(r"\d+x(\d+) tiles", step["schedule"])[1])  # The last one is padded.
        assert step["weight_bytes"] == 4 * WIDTH * math.ceil(WIDTH / panel) * panel
    assert products(found)[-1]["written_bytes"] == 4 * ROWS * WIDTH


@pytest.mark.parametrize("rows", [1, ROWS])
def test_weights_come_at_the_bandwidth_for_all_of_them(profile, rows):
    found = profile("dense", rows=rows)
    assert found["peaks"]["bandwidths"][-1]["working_set"] >= LAYERS * LAYER_BYTES
    assert products(found)
    for step in products(found):
        others = step["bytes"] - step["weight_bytes"]
        memory = others * seconds_per_byte(found, "copy", others)
        far = seconds_per_byte(found, "read", others + LAYERS * LAYER_BYTES)
        memory += step["weight_bytes"] * far
        arithmetic = step["flops"] / found["peaks"]["flops"]
        assert step["roofline_seconds"] == pytest.approx(max(arithmetic, memory))
        assert step["bound"] == ("arithmetic" if arithmetic > memory else "memory")
        lost = max(step["seconds"] - step["roofline_seconds"], 0)
        assert step["lost_seconds"] == pytest.approx(lost)


def test_an_elementwise_kernel_is_held_to_a_copy_of_its_size(profile):
    found = profile("square")
    (step,) = found["steps"]
    size = 2 * 4 * ROWS * WIDTH
    assert (step["bytes"], step["written_bytes"], step["weight_bytes"]) == (size, size // 2, 0)
    copy = size * seconds_per_byte(found, "copy", size)
    arithmetic = step["flops"] / found["peaks"]["flops"]
    assert step["roofline_seconds"] == pytest.approx(max(copy, arithmetic))


def test_a_host_op_has_no_roofline(profile):
    (step,) = [step for step in profile("text")["steps"] if step["kind"] == "host"]
    assert step["roofline_seconds"] is None and step["bound"] is None
    assert step["lost_seconds"] == step["seconds"]


def test_an_empty_input_has_nothing_to_bound(profile):
    assert all(step["bound"] is None for step in profile("square", rows=0)["steps"])


@pytest.mark.parametrize(("cpu", "isa", "threads"), [("avx2", "avx2", 1), ("x86-64", "sse2", 3)])
def test_the_peaks_are_for_the_code_and_its_threads(profile, cpu, isa, threads):
    found = profile("square", "--cpu", cpu, "--threads", threads)
    assert (found["isa"], found["threads"]) == (isa, threads)
    sizes = [entry["working_set"] for entry in found["peaks"]["bandwidths"]]
    assert len(sizes) > 1 and sizes == sorted(set(sizes))


def kernel_rows(printed):
    heading, *rows = printed.split("Loss by kernel\n")[1].splitlines()
    columns = re.split(r"\s\s+", heading.strip())
    return [dict(zip(columns, re.split(r"\s\s+", row.strip()), strict=False)) for row in rows]


def test_the_table_has_equal_launches_in_one_row(bench, profile):
    rows, steps = kernel_rows(bench("dense")), profile("dense")["steps"]
    assert sorted(row["name"] for row in rows) == sorted({step["name"] for step in steps})
    assert len(rows) < sum(int(row["runs"]) for row in rows) == len(steps)
    assert all(row["reached"].endswith("%") for row in rows)


def test_the_table_starts_with_the_largest_loss(command, spiral):
    flags = ["--shape", "points=64x2", "--calls", 3, "--profile"]
    rows = kernel_rows(command("bench", spiral.model, *flags).stdout)
    losses = [float(figure) * UNITS[unit] for figure, unit in (r["lost"].split() for r in rows)]
    assert len(losses) > 1 and losses == sorted(losses, reverse=True)
