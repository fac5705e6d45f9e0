"""The scripts of `make bench`, with Headrace as the only engine that runs."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf

BENCH = Path(__file__).resolve().parents[2] / "bench"


def script(name, *arguments, status=0):
    words = [sys.executable, "-B", BENCH / name, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, encoding="utf-8")
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture
def cases(spiral, tmp_path):
    """The example as the case `right`, and with another expected answer as `wrong`."""
    for name, error in {"right": 0, "wrong": 0.01}.items():
        folder = tmp_path / "cases" / name
        folder.mkdir(parents=True)
        np.savez(folder / "inputs.npz", points=spiral.points)
        np.savez(folder / "expected.npz", probabilities=spiral.probabilities + np.float32(error))
        about = {"group": "model", "model": str(spiral.model), "calls": 1, "scaled_tolerance": 1e-4}
        (folder / "case.json").write_text(json.dumps(about))
    return tmp_path / "cases"


def test_only_a_right_answer_has_a_time(cases, tmp_path):
    flags = ["--only", "model", "--engines", "headrace", "--rounds", 1, "--seconds", 0]
    # With no peer there is no ratio, which must not pass.
    script("race.py", cases, *flags, "--cpu", "avx2", "--output", tmp_path / "r.json", status=1)
    right, wrong = json.loads((tmp_path / "r.json").read_text())["heats"]
    assert right["figures"]["headrace"] > 0 and not right["errors"]
    assert not wrong["figures"] and wrong["errors"]["headrace"].startswith("wrong answer")


def test_text_is_compared_and_unknown_sizes_are_raced(cases, tmp_path):
    module, spec = tf.Module(), tf.TensorSpec([None], tf.int32, "x")
    module.serve = tf.function(lambda x: {"text": tf.strings.as_string(x)}, input_signature=[spec])
    tf.saved_model.save(module, tmp_path / "model", module.serve)
    for name, text in {"right": b"25", "wrong": b"250"}.items():
        np.savez(cases / name / "inputs.npz", x=np.int32([7, 25]))
        np.savez(cases / name / "expected.npz", text=np.array([b"7", text]))
        about = {"group": "text", "model": str(tmp_path / "model"), "calls": 1}
        (cases / name / "case.json").write_text(json.dumps(about))
    flags = ["--only", "text", "--engines", "headrace", "--rounds", 2, "--seconds", 0]
    script(
        "race.py", cases, *flags, "--sizes", "unknown", "--output", tmp_path / "r.json", status=1
    )
    right, wrong = json.loads((tmp_path / "r.json").read_text())["heats"]
    assert right["figures"]["headrace"] == pytest.approx(np.mean(right["rounds"]["headrace"]))
    assert right["sizes"] == "unknown" and "first at (1,)" in wrong["errors"]["headrace"]


def test_every_op_has_a_workload_or_a_reason(build_dir):
    tool = build_dir / "bin" / "headrace-opt"
    lines = script("ops.py", "--list", "--headrace-opt", tool).stdout.splitlines()
    run = {op for line in lines for op in line.partition(": runs ")[2].split()}
    left_out = {line.partition(":")[0] for line in lines if ": not run, as it " in line}
    assert run | left_out == set(subprocess.check_output([tool, "--list-ops"], text=True).split())


def test_an_engine_that_takes_too_long_has_no_time(cases):
    flags = ["--only", "right", "--engines", "headrace", "--seconds", 0, "--timeout", 0.001]
    assert "no answer in 0.001 seconds" in script("race.py", cases, *flags, status=1).stderr


class TestInt8:
    def test_errors_are_of_other_inputs_and_a_bound_can_fail(self, cases, tmp_path):
        flags = ["--only", "right", "--engines", "headrace", "--rounds", 1, "--seconds", 0]
        flags += ["--speed-up", 1e9, "--output", tmp_path / "int8.json"]
        assert "times as fast as float32" in script("int8.py", cases, *flags, status=1).stderr
        results = json.loads((tmp_path / "int8.json").read_text())["right"]
        assert len(results) == 3 and results["headrace-float32"]["error"] < 1e-5
        first, second = np.load(cases / "right/reference.npz")["probabilities"][:2]
        assert not np.allclose(first, second)

    def test_the_reference_must_be_right(self, cases):
        assert "wrong answer" in script("samples.py", cases / "wrong", status=1).stderr

    def test_which_variants_count(self):
        # In a process of its own, since the tests have a module named `cases` too.
        code = """if True:
            from int8 import Result, standing_of

            standing = standing_of(None, {
                "headrace-float32": Result(1, 0),
                "headrace-int8-calibrated": Result(4, 0.03),
                "headrace-int8": Result(5, 0.021),
                "litert-static": Result(2, 0.9),
                "litert-dynamic": Result(3, float("inf")),
                "openvino-onnx": Result(10, 0.04),
                "openvino-onnx-7bit": Result(10.1, 0.02),
                "onnxruntime-dynamic": Result(20, 0.001),
            })
            assert standing.peer == Result(10, 0.02) and "litert" not in standing.entries
            assert standing.entries["headrace"] == Result(5, 0.021)
        """
        subprocess.run([sys.executable, "-B", "-c", code], cwd=BENCH, check=True)


def test_a_misspelled_case_is_refused(cases):
    assert "rihgt" in script("race.py", cases, "--only", "right,rihgt", status=1).stderr


def test_shares_of_the_peaks_need_a_right_answer_and_can_fail(cases, build_dir, tmp_path):
    flags = [cases, "--headrace", build_dir / "bin" / "headrace", "--rounds", 1, "--cpu", "avx2"]
    assert "wrong answer" in script("peak.py", *flags, "--only", "wrong", status=1).stderr
    flags += ["--only", "right", "--output", tmp_path / "peak.json"]
    script("peak.py", *flags, "--at-least", 1e9, status=1)
    saved = json.loads((tmp_path / "peak.json").read_text())
    assert saved["isa"] == "avx2" and saved["cases"][0]["products"] > 0


def heat(case, threads=2, group="model", **figures):
    return {"case": case, "group": group, "threads": threads, "figures": figures}


class TestReport:
    HEATS = (
        heat("big", group="batch", headrace=1000, xla=3000, openvino=900),
        heat("ahead", headrace=1, xla=40, openvino=8),
        heat("a<b&c", headrace=0.02, xla=0.01),
        heat("ahead", threads=1, headrace=2, xla=50, openvino=6),
    )

    @pytest.fixture
    def report(self, tmp_path):
        (tmp_path / "docs").mkdir()
        (tmp_path / "README.md").write_text("A\n<!-- headline -->\nstale\n<!-- /headline -->\nZ\n")
        (tmp_path / "docs/performance.md").write_text(
            "<!-- race -->\n<!-- /race -->\nbetween\n<!-- rooflines -->\n<!-- /rooflines -->\n"
        )

        def report(heats=self.HEATS, status=0):
            versions = {"headrace": None, "xla": "2.0", "openvino": "2026.1"}
            race = {"machine": "Some CPU", "cpu": "native", "measure": "ms", "versions": versions}
            peak = {"machine": "Some CPU", "isa": "avx2", "threads": 2, "flops": 150e9}
            peak |= {"read_from_memory": 20e9, "working_set": 300_000_000}
            peak["cases"] = [
                {"case": "ahead", "products": 0.9, "memory": 0.5, "memory_time": 0.1},
                {"case": "rows", "products": None, "memory": 0.7, "memory_time": 1},
            ]
            (tmp_path / "race.json").write_text(json.dumps(race | {"heats": heats}))
            (tmp_path / "peak.json").write_text(json.dumps(peak))
            narrow = [heat("narrow", headrace=1, openvino=4)]
            (tmp_path / "int8.json").write_text(json.dumps(race | {"heats": narrow}))
            files = [
                tmp_path / "race.json",
                tmp_path / "peak.json",
                "--int8",
                tmp_path / "int8.json",
            ]
            return script("report.py", *files, "--root", tmp_path, status=status)

        return report

    def test_the_readme_gets_the_means_and_keeps_the_rest(self, report, tmp_path):
        report()
        text = (tmp_path / "README.md").read_text()
        assert text.startswith("A\n<!-- headline -->\n") and text.endswith("/headline -->\nZ\n")
        assert (
            "| float32: models and kernels | 2 | 2.00 | 0.50 |\n| int8 | 1 | 4.00 | 4.00 |" in text
        )
        assert "OpenVINO 2026.1" in text and "stale" not in text
        report()
        assert (tmp_path / "README.md").read_text() == text

    def test_the_performance_page_gets_every_table(self, report, tmp_path):
        report()
        race, rooflines = (tmp_path / "docs/performance.md").read_text().split("between")
        assert race.count("###") == 3 and "| `big` | 1000 | 3000 | **900** | 0.90 |" in race
        assert "| `ahead` | **1.00** | 40.0 | 8.00 | 8.00 |" in race
        assert "| `a<b&c` | 0.0200 | **0.0100** | - | 0.50 |" in race
        assert "mean is 2.00, and the lowest 0.50" in race
        assert "150 GFLOP/s" in rooflines and "| `rows` | - | 70% | 100% |" in rooflines
        assert "90% for products and 60% for memory-bound kernels" in rooflines

    def test_a_shorter_race_keeps_the_other_tables(self, report, tmp_path):
        report()
        report([heat("ahead", headrace=4, xla=8), heat("new", group="deployed", headrace=1, xla=3)])
        text = (tmp_path / "docs/performance.md").read_text()
        assert text.count("###") == 4 and "| `big` |" in text and "| `ahead` | **2.00** |" in text
        assert "| `ahead` | **4.00** |" in text and "a<b&c" not in text

    def test_the_chart_places_peers_by_their_multiples(self, report, tmp_path):
        report()
        svg = ElementTree.parse(tmp_path / "docs/race.svg").getroot()
        labels = {it.text: it for it in svg.findall("{*}text")}
        marks = {it.get("transform") for it in svg.findall("{*}path")}
        for case, tick in {"ahead": "8x", "a<b&c": "0.5x", "narrow": "4x"}.items():
            x, y = labels[tick].get("x"), int(labels[case].get("y")) - 4
            assert f"translate({x} {y})" in marks

    def test_a_case_that_headrace_failed_leaves_no_mean(self, report, tmp_path):
        report([*self.HEATS, heat("failed", xla=1)])
        assert "| 3 | - | - |" in (tmp_path / "README.md").read_text()
        assert "no ratio for `failed`" in (tmp_path / "docs/performance.md").read_text()

    def test_a_page_without_markers_is_named_and_nothing_changes(self, report, tmp_path):
        (tmp_path / "docs/performance.md").write_text("# Performance\n")
        assert "performance.md needs a line <!-- race -->" in report(status=1).stderr
        assert "stale" in (tmp_path / "README.md").read_text()
