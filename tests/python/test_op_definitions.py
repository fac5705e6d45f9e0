"""The op table against TensorFlow's registry. A function's edges name a node's results, and a
SavedModel leaves out each attribute that has its default."""

import fnmatch
import json
import re

import pytest
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import op_def_registry, test_ops

from conftest import ROOT
from programs import run


@pytest.fixture(scope="module")
def pairs(build_dir):
    table = json.loads(run(build_dir / "bin" / "headrace-opt", "--describe-ops").stdout)
    return [(ours, theirs) for op, ours in table.items() if (theirs := op_def_registry.get(op))]


def plain(value):
    if (kind := value.WhichOneof("value")) == "list":
        return [*value.list.i, *value.list.f, *value.list.type, *map(bytes.decode, value.list.s)]
    return value.s.decode() if kind == "s" else None if kind == "shape" else getattr(value, kind)


def test_results_have_tensorflows_names(pairs):
    ours = {op.name: row["results"] for row, op in pairs}
    assert len(ours) > 500
    assert ours == {op.name: [result.name for result in op.output_arg] for _, op in pairs}


def test_defaults_are_tensorflows(pairs):
    compared = [
        (op.name, attr.name, row["defaults"][attr.name], plain(attr.default_value))
        for row, op in pairs
        for attr in op.attr
        if attr.HasField("default_value") and attr.name in row["defaults"]
    ]
    assert len(compared) > 400
    differing = [entry[1:] for entry in compared if entry[2] != entry[3]]
    # The table's way to say "no dilation", for any number of dimensions.
    assert [it for it in differing if it[:2] != ("dilations", []) or set(it[2]) != {1}] == []


def test_each_op_that_is_left_out_has_a_reason(pairs):
    listed = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    missing = {op.name for op in op_def_pb2.OpList.FromString(listed).op}
    # TensorFlow registers the ops of its own unit tests too.
    missing = {name for name in missing if not hasattr(test_ops, name.replace(">", "_"))}
    missing -= {"None", "ConstructionFails"}
    missing -= {op.name for _, op in pairs}
    rows = [line.split("|") for line in (ROOT / "docs" / "ops.md").read_text().split("\n")]
    patterns = [it for row in rows if len(row) > 3 for it in re.findall("`(.+?)`", row[2])]
    matches = {pattern: fnmatch.filter(missing, pattern) for pattern in patterns}
    assert missing.difference(*matches.values()) == set()
    assert [pattern for pattern, ops in matches.items() if not ops] == []
