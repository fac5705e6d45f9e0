"""The ops that this TensorFlow lacks."""

from pathlib import Path

from workloads import WITHOUT_SIZE

NAMES = (Path(__file__).resolve().parents[2] / "tests/python/companions/ops.txt").read_text()
WITHOUT_SIZE |= dict.fromkeys(NAMES.split(), "is a companion library's; companions.py races those")
