"""A program as a user of version 0.1 wrote it: `python program1.py SAVED_MODEL HRX CHECKPOINT`.

It must keep working as it is, so never change it; add another.
"""

import pickle
import sys
import tempfile

import headrace

spiral, compiled, checkpoint = sys.argv[1:]

model = headrace.load(spiral, threads=2, tags="serve", limits={"memory": "1GB"}, timeout=60)
print(list(model.signatures), model.inputs["points"], model.inspect()["format"])
model.prepare(points=(None, 2))
print(model(points=[[0.11, 0.1]])["probabilities"].argmax(), bool(model.explain()["kernels"]))
with tempfile.TemporaryDirectory() as scratch:
    model.compile(f"{scratch}/spiral.hrx")
    print(headrace.load(f"{scratch}/spiral.hrx")([[0.11, 0.1]])["probabilities"].shape)
try:
    model(points=[1.0])
except headrace.InputError as error:
    print(isinstance(error, headrace.Error))

model = headrace.load(compiled)
clone = model.clone()
print(model.signatures["step"](words=["Pear", "plum", "FIG"])["sums"].tolist())
clone.restore_checkpoint(checkpoint)
clone.variables["steps"] = clone.variables["steps"] + 6
print(pickle.loads(pickle.dumps(clone))(["plum"])["sums"].tolist())
