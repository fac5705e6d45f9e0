"""Seeded random graphs, compared with eager TensorFlow. `python -m random_graphs` runs many."""
