"""Compares many random graphs with TensorFlow. Run it in tests/python.

A graph that fails is shrunk and saved. Moved into random_graphs/shrunk, it is a test.
"""

import argparse
import faulthandler
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

from .checking import verdict
from .making import make_graph

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int)
parser.add_argument("--output", type=Path, default=Path(), help="the folder for failures")
options = parser.parse_args()

faulthandler.enable()
failures = 0
with tempfile.TemporaryDirectory() as scratch:
    for seed in range(options.first, options.first + options.count):
        print(seed, end="\r", file=sys.stderr)
        if problem := verdict(make_graph(seed), Path(scratch), options.output / f"seed{seed}.pb"):
            print(f"seed {seed}: {problem}\n", flush=True)
            failures += 1
print(f"{options.count - failures} passed, {failures} failed")
sys.exit(failures > 0)
