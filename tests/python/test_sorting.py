"""What TensorFlow cannot check about a sort: its oldest op, and the place of NaN."""

import numpy as np
import pytest

import headrace


@pytest.mark.parametrize("min_cluster_size", [1, 2**31 - 1])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_is_the_largest_and_ties_keep_their_order(graphs, dtype, min_cluster_size):
    x = np.full(80, -np.inf, dtype)
    x[[70, 9, 50, 3, 60, 75, 4]] = np.nan, -np.nan, np.inf, -0.0, 0.0, -0.0, -1
    count = 'attr { key: "k" value { i: 8 } }'
    path = graphs.write(
        graphs.placeholder("x", dtype, [-1]),
        graphs.node("top", "TopK", ["x"], graphs.type_attr("T", dtype), count),
    )
    got = headrace.load(path, fetch=["top:0", "top:1"], min_cluster_size=min_cluster_size)(x=x)
    np.testing.assert_array_equal(got["top:1"], [9, 70, 50, 3, 60, 75, 4, 0])
    np.testing.assert_array_equal(got["top:0"], x[got["top:1"]])
