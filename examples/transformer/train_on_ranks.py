"""Trains save_step.py's model to count, on any number of ranks. It needs no TensorFlow.

mpirun -n 2 python train_on_ranks.py transformer --devices 2 --checkpoint run/last
"""

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt

import headrace

BATCH = 32
WORDS = 32
LENGTH = 16


def read_rows(step: int, rows: range) -> npt.NDArray[np.int32]:
    """Stands in for a data set. A row counts up from a random word."""
    starts = [np.random.default_rng([step, row]).integers(WORDS) for row in rows]
    return (np.add.outer(starts, np.arange(LENGTH + 1)) % WORDS).astype(np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--devices", type=int, required=True)
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--until", type=int, default=40, help="the step to stop at")
    options = parser.parse_args()

    # With no layouts, each rank has a block of the batch, and the compiler chooses all the rest.
    model = headrace.load(options.model, mesh={"batch": options.devices}, local_io=True)
    if Path(f"{options.checkpoint}.index").exists():
        model.restore_checkpoint(options.checkpoint)

    # Blocks are rounded up, so the last ranks may have fewer rows, or none.
    block = -(-BATCH // model.rank_count)
    rows = range(BATCH)[block * model.rank : block * (model.rank + 1)]
    step = int(model.variables["adam/iteration"])
    while step < options.until:
        outputs = model.signatures["train"](read_rows(step, rows))
        step = int(outputs["step"])
        if model.rank == 0 and step % 10 == 0:
            print(f"step {step} on {model.rank_count} ranks: loss {outputs['loss']:.4f}")

    options.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    model.save_checkpoint(options.checkpoint)


if __name__ == "__main__":
    main()
