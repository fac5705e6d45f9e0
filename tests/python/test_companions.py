"""Tokenizers and forests, against recorded answers and, as sweeps, against the real libraries."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import headrace
from companions import OPS, assert_same, read_calls
from conftest import ROOT
from programs import run


def strings(*items):
    return np.array(items, object)


def text_attr(key, value):
    escaped = "".join(f"\\{byte:03o}" for byte in value)
    return f'attr {{ key: "{key}" value {{ s: "{escaped}" }} }}'


def applied(graphs, op, inputs, *attrs, before=()):
    """Runs one op. An input is an array, or the name of a node in `before`."""
    arrays = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if not isinstance(x, str)}
    names = [x if isinstance(x, str) else f"x{i}" for i, x in enumerate(inputs)]
    nodes = [
        graphs.placeholder(name, "string" if x.dtype == object else x.dtype.name, x.shape)
        for name, x in arrays.items()
    ]
    path = graphs.write(*before, *nodes, graphs.node("y", op, names, *attrs))
    return headrace.load(path, fetch=["y"])(arrays)["y"]


def test_the_recording_has_every_op(recording):
    used = {
        op
        for kind in ("text", "forests")
        for op in headrace.load(recording / kind).inspect()["ops"]
    }
    assert set(OPS) - used == set()


@pytest.mark.parametrize("kind", ["text", "forests"])
def test_a_compiled_file_gives_the_recorded_answers(kind, recording, tmp_path):
    shutil.copytree(recording / kind, tmp_path / "model")
    headrace.load(tmp_path / "model").compile(tmp_path / "model.hrx")
    shutil.rmtree(tmp_path / "model")
    model, calls = headrace.load(tmp_path / "model.hrx"), read_calls(recording / f"{kind}.json")

    def check(name):
        assert_same(model.signatures[name](calls["inputs"]), calls["outputs"][name], name)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(check, [name for name in calls["outputs"] for _ in range(3)]))


@pytest.mark.parametrize(
    ("kind", "name"),
    [("text", "best_pieces"), ("forests", "forest_classes"), ("forests", "boosted_oblique")],
)
def test_a_row_is_the_same_in_any_batch(kind, name, recording):
    """The largest is shared among threads. A forest takes one row down in another way than many."""
    calls = read_calls(recording / f"{kind}.json")
    signature = headrace.load(recording / kind, threads=2, specialize="never").signatures[name]
    wanted = calls["outputs"][name]["y000"]
    for times in (0, 1, 40):
        got = signature({key: np.tile(x, times) for key, x in calls["inputs"].items()})["y000"]
        np.testing.assert_allclose(got, np.concatenate([wanted[:0], *[wanted] * times]), atol=1e-6)
    got = signature({key: x[:1] for key, x in calls["inputs"].items()})["y000"]
    np.testing.assert_allclose(got, wanted[: len(got)], atol=1e-6)


def test_sampled_pieces_vary_and_spell_the_text(recording):
    sample = headrace.load(recording / "text").signatures["random_pieces"]
    answers = [sample(text=strings(*[b"the film was great"] * 8)) for _ in range(3)]
    assert len({it["y000"].tobytes() for it in answers}) == 3
    assert {text for it in answers for text in it["y002"]} == {b"the film was great"}


def test_ngrams_of_a_matrix(graphs):
    numbers = {"width": 2, "axis": -1, "RAGGED_RANK": 0}
    attrs = [f'attr {{ key: "{key}" value {{ i: {value} }} }}' for key, value in numbers.items()]
    tokens = strings([b"a", b"b", b"c"], [b"d", b"", b"f"])
    grams = applied(
        graphs, "TFText>NgramsStringJoin", [tokens], *attrs, text_attr("string_separator", b"+")
    )
    assert grams.tolist() == [[b"a+b", b"b+c"], [b"d+", b"+f"]]


def test_words_in_long_text(graphs):
    """ASCII is searched 64 bytes at a time, and other text a character at a time."""
    draw = np.random.default_rng(0)
    alphabets = ["a ", "abcdefghijklmnopq\t", "a" * 90 + "\n", "a" + " " * 90, "ab " * 30 + "é"]
    texts = ["".join(draw.choice([*it], size)) for it in alphabets for size in range(0, 260, 4)]
    spaces = np.array(
        np.packbits([chr(it) in " \t\n" for it in range(40)], None, "little").tobytes(), object
    )
    words = applied(graphs, "TFText>WhitespaceTokenizeWithOffsetsV2", [strings(*texts), spaces])
    assert words.tolist() == " ".join(texts).encode().split()


def test_signs_that_newer_unicode_makes_terminal_end_a_sentence(graphs):
    signs = "\u17d5\u2cf9\u2cfa\u2cfb\ufe12\ufe15\ufe16"
    starts = applied(graphs, "SentenceFragmentsV2", [strings(*(f"a{it} b" for it in signs))])
    assert starts.tolist() == [0, 5] * len(signs)


def test_a_delimiter_of_no_length_is_an_error(graphs):
    inputs = [strings(b"ab"), np.array(rb"(\s*)", object), np.array(b"", object)]
    with pytest.raises(headrace.RunError, match="matches no text"):
        applied(graphs, "RegexSplitWithOffsets", inputs)


def test_an_id_outside_the_vocabulary_is_an_error(graphs, recording):
    model = graphs.node(
        "m", "SentencepieceOp", [], text_attr("model", (recording / "pieces-bpe").read_bytes())
    )
    with pytest.raises(headrace.RunError, match="id 9999 is outside"):
        applied(graphs, "SentencepieceIdToStringOp", ["m", np.int32([1, 9999])], before=[model])
    model = np.fromfile(recording / "flat-FastWordpieceTokenizeWithOffsets", "uint8")
    with pytest.raises(headrace.RunError, match="id -1 is outside"):
        applied(graphs, "TFText>FastWordpieceDetokenize", [np.int32([-1]), np.int64([0, 1]), model])


def test_a_damaged_tokenizer_is_an_error(graphs, recording):
    model = np.fromfile(recording / "flat-FastWordpieceTokenizeWithOffsets", "uint8")[:999]
    with pytest.raises(headrace.ModelError, match="model is damaged"):
        applied(graphs, "FastWordpieceTokenizeWithOffsets", [strings(b"film"), model])

    # The root of its normalizer's trie leads far outside it, which the library would follow.
    rules = (1024).to_bytes(4, "little") + b"\0\xfc\xff\x7f" + bytes(1021)
    proto = (recording / "pieces-bpe").read_bytes() + b"\x1a\x88\x08\x12\x85\x08" + rules
    model = graphs.node("m", "SentencepieceOp", [], text_attr("model", proto))
    with pytest.raises(headrace.ModelError, match="model is damaged"):
        applied(graphs, "SentencepieceStringToIdOp", ["m", strings(b"a")], before=[model])


@pytest.mark.parametrize("name", ["boosted_binary", "forest_classes"])
def test_a_forest_that_is_cut_short_is_an_error(name, recording, tmp_path):
    shutil.copytree(recording / "forests", tmp_path / "model")
    nodes = tmp_path / "model" / "assets" / f"{name}_nodes-00000-of-00001"
    nodes.write_bytes(nodes.read_bytes()[:-9])
    with pytest.raises(headrace.ModelError, match=f"the forest 'assets/{name}_'"):
        headrace.load(tmp_path / "model").compile(tmp_path / "model.hrx")


def test_a_forest_outside_the_models_folder_is_not_read(graphs, recording):
    load = graphs.node(
        "load", "SimpleMLLoadModelFromPath", ["path"], text_attr("model_identifier", b"m")
    )
    done = graphs.node("y", "Identity", ["path", "^load"], graphs.type_attr("T", "string"))
    model = headrace.load(graphs.write(graphs.placeholder("path", "string", []), load, done))
    with pytest.raises(headrace.ModelError, match="outside the model's folder"):
        model(path=str(recording / "forests" / "assets"))


def test_only_text_loads_its_libraries_and_none_clash_with_the_programs(recording):
    """TensorFlow's library stands in for a program that has other versions of RE2 and protobuf."""
    script = """if True:
        import ctypes, pathlib, sys, headrace
        ctypes.CDLL(sys.argv[2], ctypes.RTLD_GLOBAL)
        for kind, name in [("forests", "tree"), ("text", "best_pieces")]:
            f = headrace.load(f"{sys.argv[1]}/{kind}").signatures[name]
            f({key: ["a" if it.dtype == "string" else 1.0] for key, it in f.inputs.items()})
            print("libheadrace-text" in pathlib.Path("/proc/self/maps").read_text())"""
    other = Path(find_spec("tensorflow").origin).with_name("libtensorflow_framework.so.2")
    done = run(sys.executable, "-c", script, recording, other)
    assert done.stdout.split() == ["False", "True"]


def with_companions(build_dir, *words):
    python = build_dir / "companions-venv" / "bin" / "python"
    return run(python, *words, env=os.environ | {"PYTHONPATH": str(ROOT / "tests" / "python")})


@pytest.mark.sweep
@pytest.mark.parametrize(("kind", "rows"), [("text", 100_000), ("forests", 5_000)])
def test_the_real_libraries_agree(kind, rows, build_dir):
    assert "agree" in with_companions(build_dir, "-m", "companions", "compare", kind, rows).stdout


@pytest.mark.sweep
def test_a_pretrained_bert_takes_raw_text(build_dir):
    done = with_companions(build_dir, ROOT / "examples" / "sentences" / "raw_text.py")
    assert "largest difference" in done.stdout
