"""Lists, optionals and variables need graphs or several calls, so they have files of their own."""

import tensorflow as tf

from differential import sample
from op_cases import TESTED_ELSEWHERE, Call, case, ops

TESTED_ELSEWHERE |= dict.fromkeys(
    [
        "Assert",
        "FakeParam",
        "OptionalNone",
        "OptionalFromValue",
        "OptionalHasValue",
        "OptionalGetValue",
        "EmptyTensorList",
        "TensorListReserve",
        "TensorListFromTensor",
        "TensorListScatter",
        "TensorListScatterV2",
        "TensorListSplit",
        "TensorListPushBack",
        "TensorListPopBack",
        "TensorListGetItem",
        "TensorListSetItem",
        "TensorListLength",
        "TensorListElementShape",
        "TensorListGather",
        "TensorListScatterIntoExistingList",
        "TensorListStack",
        "TensorListConcatV2",
        "TensorListResize",
        "TensorArrayV3",
        "TensorArrayGradV3",
        "TensorArrayReadV3",
        "TensorArrayGatherV3",
        "TensorArrayConcatV3",
        "TensorArraySizeV3",
        "TensorArrayWriteV3",
        "TensorArrayScatterV3",
        "TensorArraySplitV3",
        "TensorArrayCloseV3",
        "StackV2",
        "StackPushV2",
        "StackPopV2",
        "StackCloseV2",
    ],
    "test_control_flow.py",
)
TESTED_ELSEWHERE |= dict.fromkeys(
    [
        "AssignVariableOp",
        "Assign",
        "VarIsInitializedOp",
        "IsVariableInitialized",
        "DestroyResourceOp",
        "DisableCopyOnRead",
        "VariableShape",
    ],
    "test_variables.py",
)


@case("TensorListConcat TensorListConcatLists", ["float32"])
def _(op, dtype):
    def function(x):
        a, b = (ops.TensorListFromTensor(tensor=it, element_shape=[-1, 3]) for it in (x, -x[1:]))
        both = ops.TensorListConcatLists(input_a=a, input_b=b, element_dtype=dtype)
        return ops.TensorListConcat(input_handle=both, element_dtype=dtype, element_shape=[None, 3])

    yield Call(function, [sample(dtype, 4, 2, 3)])


@case("TensorListPushBackBatch", ["float32"])
def _(op, dtype):
    def function(x):
        def from_rows(rows):
            return ops.TensorListFromTensor(tensor=rows, element_shape=[-1])

        def joined(handle):
            return ops.TensorListConcat(input_handle=handle, element_dtype=dtype)

        empty = ops.EmptyTensorList(element_shape=[-1], max_num_elements=-1, element_dtype=dtype)
        pushed = op(input_handles=tf.stack([from_rows(x), empty, from_rows(x[1:, 1:])]), tensor=-x)
        others = tf.stack([pushed[-1], tf.gather(pushed, 0), empty])
        both = ops.TensorListConcatLists(input_a=pushed, input_b=others, element_dtype=dtype)
        return [joined(it) for lists in (pushed, both) for it in tf.unstack(lists, 3)]

    yield Call(function, [sample(dtype, 3, 5)])
