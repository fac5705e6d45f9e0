"""Ops that say where a value lies. TensorFlow's CPU cannot run them; they change no value."""

from tensorflow.dtensor.python import gen_dtensor_ops as dtensor

from differential import sample
from op_cases import CASES, Call, ops

MESH = "|x=2|*CPU"
# Code for a mesh needs every size.
MODES = ["exact", "evaluator"]
CALLS = {
    "Relayout": lambda x: dtensor.relayout(x, f"sharding_specs:x,unsharded, mesh:{MESH}"),
    "RelayoutLike": lambda x: dtensor.relayout_like(x, -x),
    "CopyToMesh": lambda x: dtensor.copy_to_mesh(x, MESH),
    "CopyToMeshGrad": lambda x: dtensor.copy_to_mesh_grad(x, -x),
    "CrossReplicaSum": lambda x: ops.CrossReplicaSum(input=x, group_assignment=[[0]]),
}

for name, function in CALLS.items():
    call = Call(function, [sample("float32", 4, 3)], lambda x: x, modes=MODES)
    CASES[name] = (["float32"], lambda dtype, call=call: [call])
