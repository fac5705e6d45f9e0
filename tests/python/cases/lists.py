"""Lists, optionals and variables need graphs or several calls, so they have files of their own."""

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
