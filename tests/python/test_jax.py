"""Models that the real JAX exports, as StableHLO inside XlaCallModule, against JAX's answers."""

import functools
import os
import pickle
import re
import sys

import numpy as np
import pytest

import headrace
from conftest import ROOT
from differential import assert_same
from programs import run
from test_keras import APPLICATIONS

QUICK = ["elementwise:exact", "arrays:symbolic"]
SLOW = ["arrays:exact", "special:symbolic", "algebra:symbolic", "static:exact"]
SLOW += ["elementwise:symbolic", "idioms:symbolic"]
# These versions of StableHLO have older forms of the bytecode and of the ops.
OLD = [f"arrays:symbolic@{it}" for it in ("0.9.0", "0.10.0", "0.12.0", "0.14.0", "1.0.0")]
ON_EVALUATOR = {"min_cluster_size": 2**31 - 1}


@pytest.fixture
def in_jax(build_dir, tmp_path):
    """JAX has a folder of its own, or TensorFlow and Keras would import it in every test."""

    def run_module(module, *arguments):
        own = {"PYTHONPATH": f"{build_dir / 'jax'}:{build_dir / 'orbax'}", "KERAS_BACKEND": "jax"}
        words = [sys.executable, "-m", module, tmp_path, *arguments]
        run(*words, cwd=ROOT / "tests" / "python", env=os.environ | own)

    return run_module


def check_job(job, folder, compiled=False, **options):
    fetch, calls, answers = pickle.loads((folder / f"{job}.pickle").read_bytes())
    tensors = [tensor for own in fetch.values() for tensor in own]
    model = headrace.load(folder / f"{job}.pb", fetch=tensors, cache_dir="", **options)
    if compiled:
        model.compile(folder / "model.hrx")
        model = headrace.load(folder / "model.hrx")
    for inputs, wanted in zip(calls, answers, strict=True):
        outputs = model({name: inputs[name] for name in model.inputs})
        for name, own in fetch.items():
            for index, (tensor, answer) in enumerate(zip(own, wanted[name], strict=True)):
                assert_same(outputs[tensor], answer, f"{name}, result {index} in {job}", 5)


def primitives_of(job, name, folder):
    fetch, (inputs, *_), _ = pickle.loads((folder / f"{job}.pickle").read_bytes())
    dumps = folder / f"{name} of {job}"
    model = headrace.load(folder / f"{job}.pb", fetch=fetch[name], cache_dir="", dump_ir=dumps)
    model({key: inputs[key] for key in model.inputs})
    text = next(dumps.rglob("*-split-composites.mlir")).read_text()
    return re.findall(r'hr.elementwise "(\w+)"', text)


def test_lax(in_jax, tmp_path):
    """From a .hrx file, whose code must serve every batch. The exporter also fails if a function of
    jax.lax has no case."""
    in_jax("from_jax", *QUICK)
    for job in QUICK:
        check_job(job, tmp_path, compiled=True)
    # JAX writes these out as formulas.
    for name in ("erfc", "logistic"):
        assert primitives_of(QUICK[0], name, tmp_path) == [name]


@pytest.mark.sweep
@pytest.mark.parametrize("job", SLOW)
def test_the_rest_of_lax(in_jax, tmp_path, job):
    in_jax("from_jax", job)
    check_job(job, tmp_path)
    check_job(job, tmp_path, **ON_EVALUATOR)


@pytest.mark.sweep
def test_older_versions(in_jax, tmp_path):
    in_jax("from_jax", "arrays:symbolic", *OLD)
    for job in OLD:
        check_job(job, tmp_path, **ON_EVALUATOR)


def check_saved(folder, compare, **options):
    """Makes the calls that from_jax/saved.py has recorded, and returns the model."""
    model = headrace.load(folder, cache_dir="", **options)
    for inputs, wanted in pickle.loads((folder / "calls.pickle").read_bytes()):
        outputs = model(inputs)
        for name, answer in wanted.items():
            compare(outputs[name], answer, f"{name} of {folder.name}")
    return model


def can_batch(model):
    shapes = {name: spec.shape for name, spec in model.inputs.items()}
    return model.explain(**shapes)["independent_rows"]


@pytest.mark.sweep
def test_every_keras_layer(in_jax, tmp_path):
    in_jax("from_jax.with_keras", "layers")
    folders = sorted(tmp_path.iterdir())
    assert len(folders) > 5
    for folder in folders:
        check_saved(folder, functools.partial(assert_same, tolerance=20))


def assert_same_logits(got, wanted, label):
    """The two images must get answers that lie much farther apart than the tolerance."""
    tolerance = 1e-4 * np.abs(wanted).max()
    assert np.abs(wanted[0] - wanted[1]).max() > 10 * tolerance, label
    np.testing.assert_allclose(got, wanted, 0, tolerance, err_msg=label, strict=True)


@pytest.mark.sweep
@pytest.mark.parametrize("part", range(4))
def test_every_family_of_keras_applications(in_jax, tmp_path, part):
    families = list(APPLICATIONS)[part::4]
    in_jax("from_jax.with_keras", *families)
    for family in families:
        model = check_saved(tmp_path / family, assert_same_logits)
        # The export assigns the statistics of batch normalization, but never changes them.
        assert not model.variables.mutable


@pytest.mark.sweep
def test_orbax(in_jax, tmp_path):
    in_jax("from_jax.with_orbax")
    compare = functools.partial(assert_same, tolerance=5)
    assert can_batch(check_saved(tmp_path, compare))
    check_saved(tmp_path, compare, mesh="batch=2", layouts={"tokens": "batch,unsharded"})
