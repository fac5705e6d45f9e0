"""Functions with an implementation for each device, as Keras 2 and TensorFlow Probability write."""

import numpy as np
import pytest
import tensorflow as tf

import headrace


@pytest.mark.parametrize("called", ["CPU", "GPU", None])
def test_the_implementation_for_the_cpu_runs(called, tmp_path):
    def implementation(device, factor):
        about = {"api_implements": "scale"} | ({"api_preferred_device": device} if device else {})
        return tf.function(lambda x: x * factor, autograph=False, experimental_attributes=about)

    functions = {it: implementation(it, i + 2.0) for i, it in enumerate(["CPU", "GPU", None])}

    @tf.function(input_signature=[tf.TensorSpec([2], tf.float32, "x")], autograph=False)
    def scale(x):
        for function in functions.values():
            function.get_concrete_function(x).add_to_graph()
        return {"y": functions[called](x)}

    x = np.float32([1, -3])
    tf.saved_model.save(tf.Module(), str(tmp_path), scale)
    theirs = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](x=x)["y"]
    np.testing.assert_array_equal(theirs, x * 2)
    np.testing.assert_array_equal(headrace.load(tmp_path)(x=x)["y"], theirs)
