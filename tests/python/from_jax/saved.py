"""What an exporter of whole models leaves for the test, in each SavedModel's folder:
`calls.pickle`, which has the inputs and the right outputs of each call in turn."""

import pickle

import jax
import numpy as np


def record(folder, calls):
    (folder / "calls.pickle").write_bytes(pickle.dumps(jax.tree.map(np.asarray, calls)))
