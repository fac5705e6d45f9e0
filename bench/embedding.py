"""Trains an embedding table that no rank has room for, and reports each rank's peak memory.

The ranks restore a checkpoint that TensorFlow wrote in one piece, look rows up, take steps of plain
gradient descent and save. A second job goes on from that save, and TensorFlow checks the result.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from timing import print_heading, print_row

WIDTH = 128
BATCH = 4096
STEPS = 5
RATE = 0.25

# Runs as each rank. A child's peak is known only to its parent, which adds it to a file.
MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[2:], close_fds=False).returncode
with open(sys.argv[1], "a") as peaks:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=peaks)
sys.exit(status)
"""


def export(folder: Path, rows: int) -> tf.Module:
    """Writes the model, whose one signature pulls some rows towards zero."""
    root = tf.Module()
    root.table = tf.Variable(tf.random.stateless_uniform([rows, WIDTH], [1, 2]), name="table")

    def train(ids: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            found = tf.nn.embedding_lookup(root.table, ids)
            loss = tf.nn.l2_loss(found)
        gradient = tape.gradient(loss, root.table)
        root.table.scatter_sub(tf.IndexedSlices(RATE * gradient.values, gradient.indices))
        return {"rows": found}

    root.train = tf.function(train, input_signature=[tf.TensorSpec([BATCH], tf.int32, "ids")])
    tf.saved_model.save(root, str(folder), root.train)
    return root


def run_job(ranks: int, folder: Path, command: list[str]) -> tuple[float, list[int]]:
    """The job's seconds, and each rank's peak resident bytes."""
    peaks = folder / "peaks"
    peaks.write_text("")
    launcher = ["mpirun", "--oversubscribe", "-n", str(ranks)]
    if os.geteuid() == 0:
        launcher.append("--allow-run-as-root")
    start = time.perf_counter()
    subprocess.run([*launcher, sys.executable, "-c", MEASURE, str(peaks), *command], check=True)
    return time.perf_counter() - start, [int(line) for line in peaks.read_text().split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2, help="the table's size")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--limit", type=float, default=0.7, help="GB that no rank may pass")
    parser.add_argument("--headrace", default=Path(__file__).parents[1] / "build/bin/headrace")
    options = parser.parse_args()
    rows = int(options.gigabytes * 1e9) // (4 * WIDTH)
    ids = np.random.default_rng(0).integers(rows, size=BATCH, dtype=np.int32)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        root = export(folder / "model", rows)
        np.savez(folder / "inputs.npz", ids=ids)
        command = [str(options.headrace), "run", f"{folder}/model", "--cache-dir", ""]
        command += ["--mesh", f"model={options.ranks}", "--layout", "table=model,unsharded"]
        command += ["--inputs", f"{folder}/inputs.npz", "--output", f"{folder}/outputs.npz"]
        command += ["--calls", str(STEPS), "--save-checkpoint", f"{folder}/trained"]

        title = f"A table of {options.gigabytes:g} GB on {options.ranks} ranks, {STEPS} steps"
        print_heading(title, "Restored from", "Seconds", "Least peak (GB)", "Most peak (GB)")
        most = 0
        starts = {"One piece": "model/variables/variables", "A sharded save": "trained"}
        for name, start in starts.items():
            job = [*command, "--checkpoint", f"{folder}/{start}"]
            seconds, peaks = run_job(options.ranks, folder, job)
            print_row(name, f"{seconds:.1f}", f"{min(peaks) / 1e9:.3f}", f"{max(peaks) / 1e9:.3f}")
            most = max(most, *peaks)

        for _ in range(len(starts) * STEPS):
            expected = root.train(ids)["rows"]
        with np.load(folder / "outputs.npz") as outputs:
            np.testing.assert_allclose(outputs["rows"], expected, rtol=1e-4, atol=1e-7)
        saved = tf.train.load_variable(f"{folder}/trained", "table/.ATTRIBUTES/VARIABLE_VALUE")
        for first in range(0, rows, 1 << 16):
            part = slice(first, first + (1 << 16))
            np.testing.assert_allclose(saved[part], root.table[part], rtol=1e-4, atol=1e-7)
    if most > options.limit * 1e9:
        sys.exit(f"a rank held {most / 1e9:.3f} GB, which is over the limit of {options.limit} GB")


if __name__ == "__main__":
    main()
