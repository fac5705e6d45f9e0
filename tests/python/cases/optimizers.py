"""Ops that update whole variables. Each call makes its variables, updates them, and reads them."""

import inspect
import itertools

import numpy as np
import tensorflow as tf

from cases.arranging import INDICES, slice_operands
from differential import sample
from op_cases import HOST_MODES, Call, case, failure, name_of, ops, positional

NUMBERS = itertools.count()
SLOTS = {"var", "accum", "accum_update", "linear", "m", "v", "vhat", "mg", "ms", "mom"}
FLAGS = {"use_nesterov": True, "update_slots": False, "multiply_linear_by_lr": True}
RULES = [
    "GradientDescent",
    "Momentum",
    "Adam",
    "AdaMax",
    "Adagrad",
    "AdagradV2",
    "Adadelta",
    "RMSProp",
    "CenteredRMSProp",
    "Ftrl",
    "FtrlV2",
]


def after_resource_update(values, update):
    handles = [
        ops.VarHandleOp(dtype=x.dtype, shape=x.shape, shared_name=f"v{next(NUMBERS)}")
        for x in values
    ]
    with tf.control_dependencies(
        [ops.AssignVariableOp(resource=h, value=x) for h, x in zip(handles, values, strict=True)]
    ):
        done = update(*handles)
    with tf.control_dependencies([done]):
        return [
            ops.ReadVariableOp(resource=h, dtype=x.dtype)
            for h, x in zip(handles, values, strict=True)
        ]


def after_reference_update(values, update):
    references = [ops.VariableV2(shape=x.shape, dtype=x.dtype) for x in values]
    first = update(*(ops.Assign(ref=r, value=x) for r, x in zip(references, values, strict=True)))
    with tf.control_dependencies([first]):
        return [tf.identity(r) for r in [first, *references[1:]]]


def updating(op, for_resources, update, inputs, variables=1, tolerance=1.0):
    """`update` takes an op, the variables and the other inputs. Eager code has only resources."""

    def function(*xs, op=op):
        run = after_resource_update if op is for_resources else after_reference_update
        values = [
            tf.ensure_shape(x, like.shape) for x, like in zip(xs, inputs[:variables], strict=False)
        ]
        return run(values, lambda *handles: update(op, *handles, *xs[variables:]))

    return Call(function, inputs, lambda *xs: function(*xs, op=for_resources), tolerance)


@case(
    " ".join(f"Apply{rule} ResourceApply{rule}" for rule in RULES)
    + " ResourceApplyKerasMomentum ResourceApplyAdamWithAmsgrad",
    ["float32"],
)
def _(op, dtype):
    parameters = inspect.signature(op).parameters
    names = [name for name, p in parameters.items() if p.default is p.empty]

    def value(seed, name):
        if name in SLOTS or name in ("grad", "delta"):
            low, high = (2, 3) if name in ("accum", "accum_update", "v", "vhat", "ms") else (-1, 1)
            return sample(dtype, 3, 19, seed=seed, low=low, high=high)
        number = sample(dtype, seed=seed, low=0.2, high=0.8)
        return np.asarray(-number) if name == "lr_power" else number

    flags = {name: flag for name, flag in FLAGS.items() if name in parameters}
    for attrs in [{}, flags] if flags else [{}]:
        yield updating(
            op,
            getattr(ops, "Resource" + name_of(op).removeprefix("Resource")),
            lambda op, *xs, attrs=attrs: op(**dict(zip(names, xs, strict=True)), **attrs),
            [value(*item) for item in enumerate(names)],
            len(SLOTS.intersection(names)),
            tolerance=8,
        )
    if "lr_power" in names:
        yield updating(
            op,
            getattr(ops, "Resource" + name_of(op).removeprefix("Resource")),
            lambda op, *xs: op(**dict(zip(names[:-1], xs, strict=True)), lr_power=-0.5),
            [value(*item) for item in enumerate(names[:-1])],
            len(SLOTS.intersection(names)),
            tolerance=8,
        )


@case("AssignAddVariableOp AssignSubVariableOp AssignAdd AssignSub", ["float32", "int64"])
def _(op, dtype):
    def update(op, variable, value):
        return op(**{next(iter(inspect.signature(op).parameters)): variable}, value=value)

    for_resources = getattr(ops, name_of(op)[:9] + "VariableOp")
    yield updating(op, for_resources, update, [sample(dtype, 3, 19, seed=i) for i in range(2)])


@failure("add", sample("float32", 3), sample("float32", 1))
def update_of_another_shape(x, y):
    return after_resource_update(
        [tf.ensure_shape(x, [3])],
        lambda h: ops.AssignAddVariableOp(resource=h, value=y, name="add"),
    )


@case("ResourceStridedSliceAssign StridedSliceAssign", ["float32"])
def _(op, dtype):
    for index in INDICES[:2]:
        yield updating(
            op,
            ops.ResourceStridedSliceAssign,
            lambda op, variable, y, i=index: op(ref=variable, value=y[i], **slice_operands(i)),
            [sample(dtype, 4, 5, 19, seed=i) for i in range(2)],
        )


@case(
    "ResourceSparseApplyMomentum ResourceSparseApplyKerasMomentum ResourceSparseApplyRMSProp "
    "ResourceSparseApplyAdadelta SparseApplyAdagrad SparseApplyFtrl",
    ["float32"],
)
def _(op, dtype):
    parameters = inspect.signature(op).parameters
    names = [name for name, p in parameters.items() if p.default is p.empty]

    def value(seed, name):
        if name in SLOTS or name == "grad":
            return sample(dtype, 3 if name == "grad" else 5, 19, seed=seed, low=1)
        number = sample(dtype, seed=seed, low=0.2, high=0.8)
        return {"indices": np.int32([4, 0, 4]), "lr_power": np.asarray(-number)}.get(name, number)

    flags = {name: flag for name, flag in FLAGS.items() if name in parameters}
    for attrs in [{}, flags] if flags else [{}]:
        yield updating(
            op,
            getattr(ops, "Resource" + name_of(op).removeprefix("Resource")),
            lambda op, *xs, attrs=attrs: op(**dict(zip(names, xs, strict=True)), **attrs),
            [value(*item) for item in enumerate(names)],
            len(SLOTS.intersection(names)),
            tolerance=8,
        )._replace(modes=HOST_MODES)


@case(
    "ScatterMul ScatterDiv ScatterMax ScatterMin ScatterNdAdd ScatterNdSub ScatterNdUpdate",
    ["float32"],
)
def _(op, dtype):
    def update(op, variable, indices, updates):
        return positional(op)(variable, indices, updates)

    indices = np.int32([[4], [0], [2]] if "Nd" in name_of(op) else [4, 0, 4])
    inputs = [sample(dtype, 5, 19), indices, sample(dtype, 3, 19, low=1)]
    inputs[2][inputs[2] == 0] = 1
    yield updating(op, getattr(ops, "Resource" + name_of(op)), update, inputs)
