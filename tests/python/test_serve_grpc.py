"""TensorFlow Serving's gRPC API, through Google's own client."""

import tempfile

import grpc
import numpy as np
import pytest

from servers import Server, arrays_of, eventually, predict_request, rpc_error

CLASSIFY, REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"
FOR_EVER = np.int64(2**62)


def spec(signature="", **more):
    return {"name": "half", "signature_name": signature, **more}


def described(model_spec):
    return model_spec.name, model_spec.version.value, model_spec.signature_name


def example(**features):
    lists = {name: {"float_list": {"value": [value]}} for name, value in features.items()}
    return {"features": {"feature": lists}}


EXAMPLES = {"example_list": {"examples": [example(x=2.0), example(x=4.0)]}}


def echo_proto(server, signature, **fields):
    """The answer to an input x of these fields."""
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    shape = {"dim": [{"size": size} for size in fields.pop("shape")]}
    tensor = {"tensor_shape": shape, **fields}
    request = PredictRequest(
        model_spec={"name": "echo", "signature_name": signature}, inputs={"x": tensor}
    )
    return arrays_of(server.predictions.Predict(request))["y"].tolist()


def test_predict(server):
    request = predict_request("half", x=[2.0, 3.0])
    for _ in range(2):
        response = server.predictions.Predict(request, timeout=60)
        assert list(response.outputs["y"].float_val) == [3.0, 3.5]
        assert described(response.model_spec) == ("half", 123, "serving_default")
        request.model_spec.version.value = 123
    response = server.predictions.Predict(predict_request("half", "with_default", x=[2.0]))
    assert list(response.outputs["y"].float_val) == [3.0]


def test_a_large_compressed_request(server):
    x = np.arange(1_200_000, dtype="f") % 1000
    request = predict_request("echo", "floats", x=x)
    response = server.predictions.Predict(request, compression=grpc.Compression.Deflate)
    np.testing.assert_array_equal(arrays_of(response)["y"], x)


def test_the_output_filter(server):
    request = predict_request("echo", "pair", n=1, s="a")
    request.output_filter.append("s")
    assert arrays_of(server.predictions.Predict(request)) == {"s": b"a"}
    request.output_filter.append("s")
    assert "duplicate output" in rpc_error(server.predictions.Predict, request, "INVALID_ARGUMENT")
    request.output_filter[1] = "t"
    assert "alias not found" in rpc_error(server.predictions.Predict, request, "INVALID_ARGUMENT")


def test_every_type_in_both_encodings(server):
    import ml_dtypes  # noqa: F401

    from served_models import TYPES, serve_all

    inputs = {it: np.array([1, 0, 3]).astype(it) for it in TYPES} | {"string": [b"\xff\0", b""]}

    def check(running, has_content):
        for count in (1, 3):  # TensorFlow puts a single value in a list, and more in the content.
            sent = {name: values[:count] for name, values in inputs.items()}
            response = running.predictions.Predict(predict_request("echo", "types", **sent))
            assert {bool(it.tensor_content) for it in response.outputs.values()} == {has_content}
            strings = response.outputs.pop("string")
            for name, array in arrays_of(response).items():
                np.testing.assert_array_equal(array, sent[name], strict=True)
        return strings

    assert list(check(server, False).string_val) == [b"\xff\0", b""]
    with serve_all("--enable_serialization_as_tensor_content") as other:
        assert check(other, True).tensor_content == b"\x02\x00\xff\0"
    x = np.complex64([1 + 2j])
    assert arrays_of(server.predictions.Predict(predict_request("echo", "complex", x=x)))["y"] == x


def test_a_short_list_is_filled(server):
    assert echo_proto(server, "ints", dtype=3, shape=[2, 2], int_val=[1, 2]) == [[1, 2], [2, 2]]
    assert echo_proto(server, "floats", dtype=1, shape=[2]) == [0.0, 0.0]
    assert echo_proto(server, "texts", dtype=7, shape=[2], string_val=[b"a"]) == [b"a", b"a"]
    assert echo_proto(server, "texts", dtype=7, shape=[2], tensor_content=b"\1\0a") == [b"a", b""]


@pytest.mark.parametrize(
    "signature, fields, code, message",
    [
        ("ints", {"dtype": 3, "shape": [1], "int_val": [1, 2]}, "INVALID_ARGUMENT", "2 values"),
        ("ints", {"dtype": 3, "shape": [1], "int64_val": [1]}, "INVALID_ARGUMENT", "another type"),
        ("ints", {"dtype": 3, "shape": [1], "tensor_content": b"a"}, "INVALID_ARGUMENT", "4 bytes"),
        ("ints", {"dtype": 3, "shape": [-1]}, "INVALID_ARGUMENT", "-1"),
        ("ints", {"dtype": 9, "shape": [1]}, "INVALID_ARGUMENT", "int32 but int64"),
        ("ints", {"dtype": 20, "shape": [1]}, "INVALID_ARGUMENT", "dtype"),
        ("ints", {"dtype": 3, "shape": [2**40, 2**40]}, "INVALID_ARGUMENT", "too large"),
        ("ints", {"dtype": 3, "shape": [2**30], "int_val": [1]}, "RESOURCE_EXHAUSTED", "limit"),
        (
            "texts",
            {"dtype": 7, "shape": [1], "tensor_content": b"\5a"},
            "INVALID_ARGUMENT",
            "length",
        ),
        (
            "texts",
            {"dtype": 7, "shape": [10**5], "string_val": [bytes(10**5)]},
            "RESOURCE_EXHAUSTED",
            "--max_request_memory",
        ),
    ],
)
def test_bad_tensors(server, signature, fields, code, message):
    assert message in rpc_error(lambda it: echo_proto(server, signature, **it), fields, code)


@pytest.mark.parametrize(
    "model, signature, inputs, code, message",
    [
        ("no", "", {}, "NOT_FOUND", "Servable not found for request: Latest(no)"),
        ("", "", {}, "INVALID_ARGUMENT", "Missing ModelSpec"),
        ("half", "no", {}, "FAILED_PRECONDITION", 'Serving signature key "no" not found.'),
        ("half", "", {}, "INVALID_ARGUMENT", "Missing but required: {x}"),
        ("half", "", {"z": [1.0]}, "INVALID_ARGUMENT", "input tensor alias not found"),
        ("work", "rows", {"ids": [-1]}, "INVALID_ARGUMENT", "-1"),
        pytest.param("x" * 10**5, "", {}, "NOT_FOUND", "xxx...", id="long"),
    ],
)
def test_refusals(server, model, signature, inputs, code, message):
    request = predict_request(model, signature, **inputs)
    assert message in rpc_error(server.predictions.Predict, request, code)


def test_bytes_that_are_no_message(server):
    predict = server.connected().unary_unary("/tensorflow.serving.PredictionService/Predict")
    for body in (b"\xff", b"\x12\x7f" * 5000):
        assert "not a valid" in rpc_error(predict, body, "INVALID_ARGUMENT")
    rpc_error(server.connected().unary_unary("/no.Service/Method"), b"", "UNIMPLEMENTED")


def test_classify_and_regress(server):
    from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
    from tensorflow_serving.apis.regression_pb2 import RegressionRequest

    stub = server.predictions
    response = stub.Classify(ClassificationRequest(model_spec=spec("classify"), input=EXAMPLES))
    assert [[it.score for it in row.classes] for row in response.result.classifications] == [
        [3],
        [4],
    ]
    assert described(response.model_spec) == ("half", 123, "classify")

    shared = {"examples": [example(), example(x=4.0)], "context": example(x=2.0)}
    request = RegressionRequest(
        model_spec=spec("regress"), input={"example_list_with_context": shared}
    )
    response = stub.Regress(request)
    assert [it.value for it in response.result.regressions] == [3, 4]
    assert described(response.model_spec) == ("half", 123, "regress")

    request.model_spec.signature_name = "classify"
    assert "No regression outputs" in rpc_error(stub.Regress, request, "INVALID_ARGUMENT")
    request = RegressionRequest(model_spec=spec("regress"))
    assert "Input is empty" in rpc_error(stub.Regress, request, "INVALID_ARGUMENT")


def test_multi_inference(server):
    from tensorflow_serving.apis.inference_pb2 import MultiInferenceRequest

    def request(*tasks):
        tasks = [{"model_spec": model, "method_name": method} for model, method in tasks]
        return MultiInferenceRequest(tasks=tasks, input=EXAMPLES)

    infer, regress = server.predictions.MultiInference, (spec("regress"), REGRESS)
    first, second = infer(request(regress, (spec("classify"), CLASSIFY))).results
    assert [it.value for it in first.regression_result.regressions] == [3, 4]
    assert second.classification_result.classifications[1].classes[0].score == 4
    assert [described(it.model_spec)[2] for it in (first, second)] == ["regress", "classify"]
    for other, code, message in [
        (regress, "INVALID_ARGUMENT", "Duplicate evaluation"),
        (({"name": "echo"}, REGRESS), "INVALID_ARGUMENT", "same model name"),
        ((spec("no"), REGRESS), "INVALID_ARGUMENT", "signature not found"),
        ((spec("classify"), "guess"), "UNIMPLEMENTED", "guess"),
    ]:
        assert message in rpc_error(infer, request(regress, other), code)


def test_metadata_and_status(server):
    from tensorflow.python.tools.saved_model_utils import get_meta_graph_def
    from tensorflow_serving.apis import get_model_metadata_pb2 as metadata
    from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest

    from served_models import half_plus_two

    request = metadata.GetModelMetadataRequest(model_spec=spec(), metadata_field=["signature_def"])
    response = server.predictions.GetModelMetadata(request)
    assert response.metadata["signature_def"].Unpack(signatures := metadata.SignatureDefMap())
    declared = get_meta_graph_def(str(half_plus_two() / "00000123"), "serve").signature_def
    assert dict(signatures.signature_def) == dict(declared)
    assert described(response.model_spec) == ("half", 123, "")
    request.metadata_field.append("no")
    rpc_error(server.predictions.GetModelMetadata, request, "INVALID_ARGUMENT")

    response = server.models.GetModelStatus(GetModelStatusRequest(model_spec=spec()))
    (status,) = response.model_version_status
    assert (status.version, status.state, status.status.error_code) == (123, status.AVAILABLE, 0)
    request = GetModelStatusRequest(model_spec=spec(version={"value": 1}))
    rpc_error(server.models.GetModelStatus, request, "NOT_FOUND")


def test_health_and_reflection(server):
    from google.protobuf.descriptor_pool import DescriptorPool
    from grpc_health.v1 import health_pb2, health_pb2_grpc
    from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
        ProtoReflectionDescriptorDatabase,
    )

    for name in ["", "PredictionService", "ModelService", "tensorflow.serving.PredictionService"]:
        check = health_pb2_grpc.HealthStub(server.connected()).Check
        response = check(health_pb2.HealthCheckRequest(service=name))
        assert response.status == response.SERVING
    database = ProtoReflectionDescriptorDatabase(server.connected())
    pool = DescriptorPool(database)
    methods = {
        f"{name}/{method.name}"
        for name in database.get_services()
        for method in pool.FindServiceByName(name).methods
    }
    assert {"tensorflow.serving.PredictionService/Predict", "grpc.health.v1.Health/Check"} < methods
    assert "inference.GRPCInferenceService/ModelInfer" in methods


def test_a_deadline_or_a_departure_stops_the_call(server):
    def stopped():
        counts, name = server.metrics(), 'request_count{model_name="work",status="%s"}'
        return sum(counts.get(name % code, 0) for code in ("CANCELLED", "DEADLINE_EXCEEDED"))

    def started():
        name = 'batching_session:queuing_latency_count{model_name="work"}'
        return server.metrics().get(name, 0)

    request, before = predict_request("work", "spin", n=FOR_EVER), stopped()
    server.predictions.Predict(predict_request("work", "spin", n=np.int64(1)))
    rpc_error(server.predictions.Predict, request, "DEADLINE_EXCEEDED", timeout=0.5)
    eventually(lambda: stopped() == before + 1)
    running = started()
    future = server.predictions.Predict.future(request)
    eventually(lambda: started() > running)
    future.cancel()
    eventually(lambda: stopped() == before + 2)


@pytest.fixture
def socket_path():
    """The path of `tmp_path` can be too long for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/socket"


def test_a_unix_socket_and_channel_arguments(socket_path):
    from served_models import half_plus_two

    flags = [f"--model_base_path={half_plus_two()}", f"--grpc_socket_path={socket_path}"]
    flags += ["--grpc_channel_arguments=grpc.max_connection_age_ms=2000,grpc.lb_policy_name=grpclb"]
    with Server(*flags, "--enable_signature_method_name_check") as server:
        server.target = f"unix:{socket_path}"
        assert arrays_of(server.predictions.Predict(predict_request("default", x=[2.0]))) == {
            "y": 3
        }
        body = {"signature_name": "regress", "examples": [{"x": 2.0}]}
        assert "method_name to be" in server.post("/v1/models/default:regress", body, 400)
