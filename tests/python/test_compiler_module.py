"""The compiler is a module, which only a process that compiles loads."""

import json
import os
import re
import shutil
import sys

from programs import run

MODULE = "libheadrace-compiler.so"

# Calls each signature, and prints whether that loaded the compiler, and all that it can see.
CALL = f"""if True:
    import json, pathlib, sys
    import numpy as np
    import headrace

    model = headrace.load(sys.argv[1], **json.loads(sys.argv[2]))
    answers = {{}}
    for name, signature in model.signatures.items():
        inputs = {{
            spec.name: np.ones([2 if size is None else size for size in spec.shape], spec.dtype)
            for spec in signature.inputs.values()
        }}
        answers[name] = repr(signature(**inputs))
    is_loaded = "{MODULE}" in pathlib.Path("/proc/self/maps").read_text()
    described = model.inspect()
    del described["code"]
    print(json.dumps([is_loaded, answers, described]))
"""


def call(path, cache, **options):
    options |= {"cache_dir": str(cache), "specialize": "always"}
    return json.loads(run(sys.executable, "-c", CALL, path, json.dumps(options)).stdout)


def test_a_warm_cache_gives_the_same_without_it(spiral, tmp_path):
    is_loaded, *cold = call(spiral.model, tmp_path)
    assert is_loaded and call(spiral.model, tmp_path) == [False, *cold]

    (description,) = tmp_path.glob("*.text")
    description.write_bytes(description.read_bytes().replace(b"points", b"paints"))
    assert call(spiral.model, tmp_path) == [True, *cold]


def test_nor_does_a_graph_with_state_need_it(graphs, tmp_path):
    dtype, t = (graphs.type_attr(key, "float32") for key in ("dtype", "T"))
    shape = 'attr { key: "shape" value { shape { dim { size: 2 } } } }'
    ones = "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: 1 }"
    path = graphs.write(
        graphs.placeholder("a step", shape=[2]),
        graphs.node("total", "VariableV2", [], dtype, shape),
        graphs.node("ones", "Const", [], dtype, f'attr {{ key: "value" value {{ {ones} }} }}'),
        graphs.node("init", "Assign", ["total", "ones"], t),
        graphs.node("sum", "AssignAdd", ["total", "a step"], t),
    )
    options = {"cache": tmp_path / "cache", "fetch": ["sum"], "init": ["init"]}
    is_loaded, *cold = call(path, **options)
    assert is_loaded and call(path, **options) == [False, *cold]
    assert "[2., 2.]" in str(cold[0])


def test_a_compiled_file_never_needs_it(command, spiral, tmp_path):
    command("compile", spiral.model, "--output", tmp_path / "m.hrx")
    assert not call(tmp_path / "m.hrx", tmp_path / "cache")[0]


def test_the_library_takes_only_the_module_of_its_own_build(build_dir, spiral, tmp_path):
    def errors(status):
        words = [build_dir / "bin" / "headrace", "run", spiral.model, "--inputs", spiral.inputs]
        paths = {"LD_LIBRARY_PATH": str(tmp_path), "HEADRACE_CACHE_DIR": str(tmp_path / "cache")}
        return run(*words, status=status, env=os.environ | paths).stderr

    shutil.copy(build_dir / "lib" / "libheadrace.so.0", tmp_path)
    module, beside = build_dir / "lib" / MODULE, tmp_path / MODULE
    assert f"needs {MODULE}" in errors(status=1)

    build = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", module).stdout)[1])
    beside.write_bytes(module.read_bytes().replace(build, build[::-1], 1))
    assert "another build" in errors(status=1)

    beside.unlink()
    beside.symlink_to(module)
    errors(status=0)
    # The cache is warm now.
    beside.unlink()
    errors(status=0)


def test_the_library_holds_no_mlir_and_the_module_no_second_pool_of_threads(build_dir):
    library = run("nm", build_dir / "lib" / "libheadrace.so").stdout
    assert "PerProcess" in library and not re.search("N4mlir|N3lld", library)
    module = run("nm", "--no-sort", build_dir / "lib" / MODULE).stdout
    assert "N4mlir" in module and "PerProcess" not in module
