"""Starts `headrace serve` on free ports of this machine, and calls it as its clients do."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

from conftest import ROOT

BUILD = Path(os.environ.get("HEADRACE_BUILD_DIR", ROOT / "build"))
COMMAND = os.environ.get("HEADRACE_SERVER_COMMAND", BUILD / "bin" / "headrace")
sys.path.append(str(BUILD / "clients"))


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [it.getsockname()[1] for it in sockets]
    for it in sockets:
        it.close()
    return ports


def eventually(condition, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def write_config(path, **models):
    """Each model is a base path, or that and more of its config. The file appears whole."""
    entries = []
    for name, model in models.items():
        base, more = model if isinstance(model, tuple) else (model, "")
        entries.append(
            f'config {{ name: "{name}" base_path: "{base}" model_platform: "tensorflow" {more} }}'
        )
    path.with_suffix(".new").write_text(f"model_config_list {{ {' '.join(entries)} }}")
    return path.with_suffix(".new").rename(path)


class Server:
    """Leaving its `with` block stops it with SIGTERM, which must give status 0."""

    def __init__(self, *flags, waits=True, command=COMMAND, **options):
        self.grpc_port, self.port = free_ports(2)
        self.target = f"127.0.0.1:{self.grpc_port}"
        self.folder = tempfile.TemporaryDirectory()
        self.output = Path(self.folder.name, "output")
        ports = [f"--port={self.grpc_port}", f"--rest_api_port={self.port}"]
        with self.output.open("w") as file:
            words = list(map(str, [command, "serve", *ports, *flags]))
            self.process = subprocess.Popen(words, stdout=file, stderr=file, **options)
        self.channel = None
        try:
            self.wait_for("\ncurl " if waits else "\nREST: ")
        except BaseException:
            self.process.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.channel:
            self.channel.close()
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(60) == 0 and "unfinished" not in self.log, self.log
        finally:
            self.process.kill()
            self.folder.cleanup()

    @property
    def log(self):
        return self.output.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log

    def request(self, method, path, body=None, headers=None):
        """The response, with its bytes in `data`."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.data = response.read()
            return response
        finally:
            connection.close()

    def get(self, path, status=200):
        return self.checked(self.request("GET", path), status)

    def post(self, path, body, status=200, headers=None):
        body = body if isinstance(body, bytes | str) else json.dumps(body)
        body = body.encode() if isinstance(body, str) else body
        return self.checked(self.request("POST", path, body, headers), status)

    @staticmethod
    def checked(response, status):
        """The reply's JSON, or for an error its message."""
        assert response.status == status, response.data
        assert response.getheader("Content-Type") == "application/json"
        reply = json.loads(response.data)
        assert status == 200 or list(reply) == ["error"]
        return reply if status == 200 else reply["error"]

    def states(self, model="default"):
        """By version, the state and the error's code."""
        reply = json.loads(self.request("GET", f"/v1/models/{model}").data)
        return {
            int(it["version"]): (it["state"], it["status"]["error_code"])
            for it in reply.get("model_version_status", [])
        }

    def serving(self, model="default"):
        return {number for number, it in self.states(model).items() if it[0] == "AVAILABLE"}

    def metrics(self, path="/monitoring/prometheus/metrics"):
        lines = self.request("GET", path).data.decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix(":tensorflow:serving:"): float(value) for name, value in pairs}

    def kill_children(self):
        """As the system would, for lack of memory."""
        with suppress(OSError):  # A thread or a child has just ended.
            for file in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
                for child in file.read_text().split():
                    os.kill(int(child), signal.SIGKILL)

    def connected(self):
        import grpc

        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = self.channel or grpc.insecure_channel(self.target, options)
        return self.channel

    @property
    def predictions(self):
        from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

        return PredictionServiceStub(self.connected())

    @property
    def models(self):
        from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub

        return ModelServiceStub(self.connected())


def predict_request(model, signature="", **inputs):
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    protos = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
    return PredictRequest(model_spec={"name": model, "signature_name": signature}, inputs=protos)


def arrays_of(response):
    import tensorflow as tf

    return {name: tf.make_ndarray(proto) for name, proto in response.outputs.items()}


def rpc_error(method, request, code, **options):
    """The message with which the call fails."""
    import grpc

    try:
        response = method(request, **options)
    except grpc.RpcError as error:
        assert error.code().name == code, error.details()
        return error.details()
    raise AssertionError(f"expected {code}, but got {response}")
