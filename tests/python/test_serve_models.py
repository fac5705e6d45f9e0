"""The server's flags and config files, and how versions come and go."""

import json
import os
import shutil
import struct
import threading
import time
from collections import Counter
from http.client import HTTPConnection

import grpc
import pytest

from programs import run
from served_models import counter, half_plus_two, line
from servers import COMMAND, Server, arrays_of, eventually, predict_request, rpc_error, write_config

AVAILABLE, UNLOADED = ("AVAILABLE", "OK"), ("END", "OK")
ALL = "model_version_policy { all {} }"


def deploy(base, number, model=None):
    """Adds a version by renaming. Its answer tells its number, unless it is another `model`."""
    shutil.copytree(model or line(number), base / "new")
    return (base / "new").rename(base / str(number))


def offset(server, path="default", status=200):
    reply = server.post(f"/v1/models/{path}:predict", {"inputs": [0]}, status)
    return reply["outputs"]["y"][0] if status == 200 else reply


def labels(**versions):
    return " ".join(f'version_labels {{ key: "{k}" value: {v} }}' for k, v in versions.items())


def reload(server, path, code=None, **models):
    from google.protobuf.text_format import Parse
    from tensorflow_serving.apis.model_management_pb2 import ReloadConfigRequest

    request = ReloadConfigRequest()
    Parse(write_config(path, **models).read_text(), request.config)
    if code:
        return rpc_error(server.models.HandleReloadConfigRequest, request, code)
    assert server.models.HandleReloadConfigRequest(request).status.error_code == 0


class TestFlags:
    def test_those_of_tensorflow_serving(self):
        ignored = ["--rest_api_num_threads=8", "--xla_cpu_compilation_enabled=true"]
        flags = ["--model_name=a", "--model_name", "b", f"--model_base_path={half_plus_two()}"]
        flags += ["--tensorflow_intra_op_parallelism=1", "--saved_model_tags=serve", *ignored]
        with Server(*flags, "--rest_api_enable_cors_support") as server:
            assert server.serving("b") == {123} and not server.serving("a")
            for flag in ignored:
                assert server.log.count(f"{flag.split('=')[0]} has no effect") == 1
            response = server.request("OPTIONS", "/v1/models/b:predict", None, {"Origin": "x"})
            assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (
                200,
                "*",
            )

    @pytest.mark.parametrize(
        "flags, status, message",
        [
            ([], 2, "needs MODEL"),
            (["m", "--rest_port=1"], 2, "no flag '--rest_port'"),
            (["m", "--port=http"], 2, "--port: expected a whole number"),
            (["m", "--port=1", "--rest_api_port=1"], 2, "same as --port"),
            (["m", "--enable_batching=yes"], 2, "true or false"),
            (["m", "--precision=int3"], 2, "int3"),
            (["m", "--use_alts_credentials"], 2, "no ALTS"),
            (["m", "n"], 2, "unexpected argument 'n'"),
            (["no-such-model"], 1, "no-such-model"),
            (["--model_base_path=s3://bucket/m"], 1, "not a local path"),
            (["--model_config_file=no-such-file"], 1, "no-such-file"),
        ],
    )
    def test_mistakes(self, command, flags, status, message):
        assert message in command("serve", *flags, status=status).stderr

    @pytest.mark.parametrize(
        "flag, text, message",
        [
            ("model_config_file", "bad", "text-format tensorflow.serving.ModelServerConfig: 1:4"),
            ("model_config_file", "# nothing", "no model_config_list"),
            ("model_config_file", "config { name: 'a' base_path: 'a' }", "absolute path"),
            ("model_config_file", "config { name: 'a' base_path: '/a' }" * 2, "multiple times"),
            ("model_config_file", "config { name: 'a' model_platform: 'onnx' }", "onnx"),
            ("model_config_file", f"config {{ name: 'a' base_path: '/a' {labels(x=1)} }}", "label"),
            ("batching_parameters_file", "max_batch_size: 8", "1:17"),
            ("batching_parameters_file", "max_batch_size { value: 0 }", "positive"),
            ("batching_parameters_file", "allowed_batch_sizes: [4, 2]", "must increase"),
            ("monitoring_config_file", "prometheus_config { path: 'm' }", "start with '/'"),
            ("ssl_config_file", "server_key: 'key.pem'", "PEM text"),
        ],
    )
    def test_bad_files(self, command, spiral, tmp_path, flag, text, message):
        text = f"model_config_list {{ {text} }}" if text.startswith("config") else text
        (tmp_path / "file").write_text(text)
        flags = [f"--model_base_path={spiral.model}", f"--{flag}={tmp_path}/file"]
        assert message in command("serve", *flags, status=1).stderr

    def test_a_model_that_cannot_load_ends_the_start(self, tmp_path):
        (deploy(tmp_path, 1) / "saved_model.pb").write_bytes(b"junk")
        for flags in ([tmp_path / "1"], [tmp_path, "--max_num_load_retries=0"]):
            flags += ["--port=0", "--rest_api_port=0", "--grpc_socket_path=socket"]
            assert "error: " in run(COMMAND, "serve", *flags, status=1, cwd=tmp_path).stderr

    def test_a_socket_whose_path_is_too_long(self, command, spiral):
        flags = ["--port=0", "--rest_api_port=0", f"--grpc_socket_path=/{'s' * 107}"]
        assert "has 108 bytes" in command("serve", spiral.model, *flags, status=1).stderr

    def test_the_manual_has_each_flag(self, command):
        from conftest import ROOT

        own, _ = command("serve", "--help").stdout.split("For every model")
        flags = [line.split()[0] for line in own.splitlines() if line.startswith("  --")]
        page = (ROOT / "docs" / "serving.md").read_text()
        assert len(flags) > 30 and [flag for flag in flags if f"`{flag}" not in page] == []


class TestConfig:
    def test_policies_labels_and_options(self, tmp_path):
        for number in (1, 2, 3):
            deploy(tmp_path, number)
        (tmp_path / "temp-4").mkdir()
        config = write_config(
            tmp_path / "config",
            one=tmp_path,
            two=(tmp_path, "model_version_policy { latest { num_versions: 2 } }"),
            all=(tmp_path, f"{ALL} {labels(stable=1, canary=3)}"),
            some=(tmp_path, "model_version_policy { specific { versions: [1, 2, 9] } }"),
            tagged=(tmp_path, 'headrace_options { key: "tags" value: "gpu" }'),
        )
        config.write_bytes(b"\xef\xbb\xbf# Saved on Windows\r\n" + config.read_bytes())
        with Server(f"--model_config_file={config}") as server:
            versions = [server.serving(name) for name in ("one", "two", "all", "some")]
            assert versions == [{3}, {2, 3}, {1, 2, 3}, {1, 2}]
            paths = ["all", "all/versions/2", "all/labels/stable", "some"]
            assert [offset(server, path) for path in paths] == [3, 2, 1, 2]
            request = predict_request("all", x=[0.0])
            request.model_spec.version_label = "stable"
            assert server.predictions.Predict(request).model_spec.version.value == 1
            assert server.states("tagged")[3] == ("END", "INVALID_ARGUMENT")
            server.get("/v2/health/ready", 503)
            server.get("/v2/health/live")

    def test_the_file_is_polled_only_if_asked(self, tmp_path):
        config = write_config(tmp_path / "config", a=line(1))
        flag = f"--model_config_file={config}"
        with (
            Server(flag) as once,
            Server(flag, "--model_config_file_poll_wait_seconds=1") as server,
        ):
            config.write_text("")
            server.wait_for("the config stays as it was")
            assert offset(server, "a") == 1
            write_config(config, b=line(2))
            eventually(lambda: server.states("a") == {1: UNLOADED} and server.serving("b"))
            assert offset(server, "b") == 2 and "not found" in offset(server, "a", 404)
            assert offset(once, "a") == 1 and "not found" in offset(once, "b", 404)

    def test_a_client_may_not_reload_by_default(self, server, tmp_path):
        assert "--allow_config" in reload(server, tmp_path / "c", "PERMISSION_DENIED", a=line(1))

    def test_a_client_reloads_within_the_folder(self, tmp_path):
        (base := tmp_path / "models" / "m").mkdir(parents=True)
        deploy(base, 1), deploy(base, 2)
        (base.parent / "link").symlink_to(line(3))
        (base.parent / "linked").mkdir()
        (base.parent / "linked" / "3").symlink_to(line(3))
        shutil.copytree(line(3), tmp_path / "models2")
        file = tmp_path / "config"
        with Server(line(3), f"--allow_config_reload_under={base.parent}") as server:
            for path in [line(1), base / "../../models2", tmp_path / "models2", base / "../link"]:
                assert "outside" in reload(server, file, "PERMISSION_DENIED", m=path)
            assert offset(server) == 3
            assert "outside" in reload(server, file, "PERMISSION_DENIED", m=base.parent / "linked")

            reload(server, file, m=(base, labels(stable=2)))
            assert offset(server, "m/labels/stable") == 2 and not server.serving()
            assert "label" in reload(
                server, file, "FAILED_PRECONDITION", m=(base, labels(stable=1))
            )
            reload(server, file, m=(base, f"{ALL} {labels(stable=1)}"))
            assert offset(server, "m/labels/stable") == 1
            (base / "3").mkdir()
            error = reload(server, file, "FAILED_PRECONDITION", m=(base, labels(stable=3)))
            assert "stays" in error and offset(server, "m/labels/stable") == 1
            assert "did not become available" in reload(server, file, "NOT_FOUND", n=base / "no")

    def test_compiled_code_is_served_only_if_named_or_allowed(self, command, tmp_path):
        (tmp_path / "1").mkdir()
        command("compile", line(1), "--output", code := tmp_path / "1" / "model.hrx")
        with Server(tmp_path, f"--allow_config_reload_under={tmp_path}") as server:
            assert server.states() == {1: ("END", "PERMISSION_DENIED")}
            assert "--allow_hrx" in reload(server, tmp_path / "c", "PERMISSION_DENIED", m=code)
        for flags in ([code], [tmp_path, "--allow_hrx"]):
            with Server(*flags) as server:
                assert offset(server) == 1
                metadata = server.get("/v1/models/default/metadata")["metadata"]["signature_def"]
                x = metadata["signature_def"]["serving_default"]["inputs"]["x"]
                assert x["dtype"] == "DT_FLOAT"


class TestWarmUp:
    @staticmethod
    def write_records(folder, *logs):
        import tensorflow as tf
        from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

        (path := folder / "assets.extra" / "tf_serving_warmup_requests").parent.mkdir(exist_ok=True)
        with tf.io.TFRecordWriter(str(path)) as writer:
            for log in logs:
                writer.write(PredictionLog(**log).SerializeToString())
        return path

    @pytest.mark.parametrize(
        "flag, count",
        [("--num_request_iterations_for_warmup=2", 7), ("--enable_model_warmup=false", 1)],
    )
    def test_the_records_run_before_any_request(self, tmp_path, flag, count):
        log = {"predict_log": {"request": predict_request("any", x=[0])}}
        self.write_records(folder := deploy(tmp_path, 1, counter()), log, log, log)
        with Server(tmp_path, flag) as server:
            assert server.post("/v1/models/default:predict", {"inputs": [0]}) == {"outputs": count}
            if count == 1:
                # New times alone are no reason to lose the state.
                os.utime(folder / "saved_model.pb")
                name = ":tensorflow:cc:saved_model:load_attempt_count"
                name += '{model_name="default",status="success"}'
                eventually(lambda: server.metrics()[name] == 2)
                assert server.post("/v1/models/default:predict", {"inputs": [0]}) == {"outputs": 2}

    def test_a_bad_record_fails_the_load(self, tmp_path):
        examples = {
            "example_list": {
                "examples": [{"features": {"feature": {"x": {"float_list": {"value": [1]}}}}}]
            }
        }
        request = {"model_spec": {"signature_name": "regress"}, "input": examples}
        good = {"regress_log": {"request": request}}
        folders = [deploy(tmp_path, n, half_plus_two() / "00000123") for n in (1, 2, 3, 4)]
        self.write_records(folders[0], good)
        self.write_records(folders[1], good, {"classify_log": {"request": request}})
        self.write_records(folders[2], {})
        path = self.write_records(folders[3], good)
        path.write_bytes(struct.pack("<Q", 2**60) + path.read_bytes()[8:])
        with Server(tmp_path) as server:
            codes = [code for _, code in server.states().values()]
            assert codes == ["DATA_LOSS", "UNIMPLEMENTED", "INVALID_ARGUMENT", "OK"]
            assert "warm-up record 2" in server.log


class TestVersions:
    def test_a_half_copied_version_is_reported_and_tried_again(self, tmp_path):
        deploy(tmp_path, 1)
        with Server(tmp_path, env=os.environ | {"HEADRACE_CACHE_DIR": ""}) as server:
            shutil.copytree(line(2), tmp_path / "new")
            (data,) = tmp_path.glob("new/variables/*.data*")
            whole = data.read_bytes()
            data.write_bytes(whole[:2])
            (tmp_path / "new").rename(tmp_path / "2")
            eventually(lambda: server.states() == {2: ("END", "DATA_LOSS"), 1: AVAILABLE})
            assert offset(server) == 1 and "version 2 failed to load" in server.log
            server.get("/v2/health/ready")

            (tmp_path / "2" / "variables" / data.name).write_bytes(whole)
            eventually(lambda: server.states() == {2: AVAILABLE, 1: UNLOADED})
            assert offset(server) == 2
            shutil.rmtree(tmp_path / "2")
            eventually(lambda: server.states() == {2: UNLOADED, 1: AVAILABLE})

    def test_it_waits_for_a_first_version(self, tmp_path):
        with Server(f"--model_base_path={tmp_path}/later") as server:
            server.get("/v2/health/ready", 503)
            (tmp_path / "later").mkdir()
            deploy(tmp_path / "later", 1)
            eventually(lambda: server.request("GET", "/v2/health/ready").status == 200)

    def test_a_request_waits_for_the_first_load(self):
        with Server(line(1), waits=False) as server:
            assert offset(server) == 1

    def test_a_load_that_is_killed_is_tried_again(self, tmp_path):
        deploy(tmp_path, 1)
        flags = ["--load_retry_interval_micros=100000", "--cache-dir=", "--specialize=never"]
        killed = "RESOURCE_EXHAUSTED: the process that loaded it was killed"
        with Server(tmp_path, *flags, "--max_num_load_retries=1000") as server:
            number = 1
            while killed not in server.log:
                if server.serving() == {number}:  # A kill may come too late.
                    deploy(tmp_path, number := number + 1, line(2))
                server.kill_children()
                time.sleep(0.01)
            eventually(lambda: server.serving() == {number})

    def test_a_later_compile_that_is_killed_fails_only_its_request(self, graphs):
        model = graphs.write(
            graphs.placeholder("x"),
            graphs.node("y", "Tanh", ["x"], graphs.type_attr("T", "float32")),
        )
        with Server(model, "--cache-dir=") as server:
            replies = []

            def call(body):
                replies.append(
                    server.request("POST", "/v1/models/default:predict", json.dumps(body))
                )

            # Each new rank compiles, and a kill may come too late.
            for rank in range(3, 30):
                value = json.loads("[" * rank + "0" + "]" * rank)
                (caller := threading.Thread(target=call, args=[{"inputs": value}])).start()
                while caller.is_alive():
                    server.kill_children()
                if replies[-1].status != 200:
                    break
            assert "compiler's process ended early" in server.checked(replies[-1], 429)
            assert server.post("/v1/models/default:predict", {"inputs": value}) == {
                "outputs": value
            }

    @pytest.mark.parametrize("swaps", [3, pytest.param(50, marks=pytest.mark.sweep)])
    def test_swaps_and_a_stop_under_load_fail_no_request(self, tmp_path, swaps):
        outcomes = Counter()
        is_stopping = threading.Event()

        def over_http():
            connection = HTTPConnection("127.0.0.1", server.port)
            while True:
                try:
                    connection.request("POST", "/v1/models/default:predict", b'{"inputs": [0]}')
                    reply = json.loads(connection.getresponse().read())
                except ConnectionRefusedError:
                    return
                except OSError as error:  # Only a connection that came as the port closed.
                    outcomes["refused" if is_stopping.is_set() else repr(error)] += 1
                    return
                outputs = reply.get("outputs")
                outcomes["right" if outputs and outputs["y"] == outputs["z"] else str(reply)] += 1
                is_stopping.wait(0.002)

        def over_grpc():
            while True:
                try:
                    response = stub.Predict(request)
                except grpc.RpcError as error:
                    is_refused = is_stopping.is_set() and error.code().name == "UNAVAILABLE"
                    outcomes["refused" if is_refused else repr(error)] += 1
                    return
                expected = response.model_spec.version.value % 2 + 1
                outcomes[
                    "right" if arrays_of(response) == {"y": expected, "z": expected} else "mixed"
                ] += 1
                is_stopping.wait(0.002)

        deploy(tmp_path, 0, line(1))
        with Server(tmp_path, f"--allow_config_reload_under={tmp_path}") as server:
            stub, request = server.predictions, predict_request("default", x=[0.0])
            clients = [
                threading.Thread(target=it, daemon=True) for it in [over_http, over_grpc] * 2
            ]
            for client in clients:
                client.start()
            for number in range(1, swaps + 1):
                deploy(tmp_path, number, line(number % 2 + 1))
                reload(server, tmp_path / "config", default=tmp_path)  # Quicker than a poll.
                assert server.serving() == {number}
            (tmp_path / "999").mkdir()
            reload(server, tmp_path / "config", default=tmp_path)
            assert server.states()[999][0] == "END" and server.serving() == {swaps}
            is_stopping.set()
            server.process.terminate()
            for client in clients:
                client.join(60)
            server.process.wait(60)
        assert set(outcomes) == {"right", "refused"}, outcomes
