"""Calls whose devices are threads."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace
import sharded_model
from sharded_model import ROWS

IDS = np.int32([1, 2, 3, 4])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return sharded_model.save(tmp_path_factory.mktemp("sharded"))


def threads():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("bad", [[99, 1, 1, 1], [1, 1, 1, 99]], ids=["first", "last"])
def test_an_error_on_one_device_ends_the_call_and_leaves_the_devices_alike(path, bad):
    train = headrace.load(path, mesh="x=4").signatures["train"]
    for _ in range(20):
        before = train(IDS)["steps"]
        with pytest.raises(headrace.RunError, match="Gather"):
            train(np.int32(bad))
        after = train(IDS)
        np.testing.assert_array_equal(after["rows"], ROWS[IDS])
        np.testing.assert_array_equal(after["steps"], before + 1)


def test_ctrl_c_stops_every_device(path):
    spin = headrace.load(path).signatures["spin"]
    wanted = spin(np.int64(3))["x"]
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        spin(np.int64(2**60))
    np.testing.assert_array_equal(spin(np.int64(3))["x"], wanted)


def test_several_callers_take_turns_at_the_state(path):
    model = headrace.load(path, mesh="x=3")
    train, look_up = model.signatures["train"], model.signatures["look_up"]

    def call(_):
        np.testing.assert_array_equal(look_up(IDS)["rows"], ROWS[IDS])
        return list(train(IDS)["steps"])

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(call, range(100))) == [[step] * 4 for step in range(1, 101)]
    assert (model.variables["totals"] == 100).all()


def test_models_share_the_threads_of_their_devices(path):
    # A compile in the background would start a thread too.
    options = {"mesh": "x=3", "threads": 1, "prepared_only": True}
    look_ups = [headrace.load(path, **options).signatures["look_up"] for _ in range(3)]
    for look_up in look_ups:
        look_up.prepare(IDS)
    look_ups[0](IDS)
    before = threads()
    for look_up in look_ups:
        look_up(IDS)
    assert threads() <= before


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_starts_its_own_devices(path):
    look_up = headrace.load(path).signatures["look_up"]
    look_up(IDS)
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(30)
            status = int(not np.array_equal(look_up(IDS)["rows"], ROWS[IDS]))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
