"""No attribute in TensorFlow's registry is ignored in silence.

An attribute counts as read if spoiling it in a graph changes what Headrace answers, which is most
often by an error. The graphs are those of `op_cases.py`, and of `attribute_graphs.py` for the rest.
"""

import subprocess

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import headrace
from attribute_graphs import GRAPHS
from cases.raised import DATASET_OPS
from differential import MODES, Traced, has_kernel, sample
from op_cases import all_cases

# For each reason, "attribute" of every op, "Op.attribute", or "Op.*" for all that the op has.
WITHOUT_EFFECT = {
    "It chooses among kernels or memories of a GPU": "use_cudnn_on_gpu swap_memory grad_a grad_b "
    "grad_x grad_y allowed_devices a_is_sparse b_is_sparse",
    "It is for TensorFlow's scheduler": "parallel_iterations executor_type config_proto "
    "PartitionedCall.config StatefulPartitionedCall.config",
    "Batching calls together changes no answer": "num_batch_threads max_batch_size "
    "batch_timeout_micros max_enqueued_batches allowed_batch_sizes batching_queue "
    "low_priority_max_batch_size low_priority_batch_timeout_micros batch_padding_policy "
    "low_priority_allowed_batch_sizes low_priority_max_enqueued_batches mixed_priority_policy "
    "enable_large_batch_splitting enable_batching_task_lazy_cancellation num_warmup_batch_threads "
    "enable_priority_aware_batch_scheduler enable_priority_aware_batch_scheduler_resplit "
    "per_criticality_batch_timeout_micros BatchFunction.container BatchFunction.shared_name",
    "A call that writes holds all of the state": "use_locking MutexV2.*",
    "It only names something in messages": "debug_name tensor_array_name stack_name "
    "PreventGradient.message",
    "It is for TensorFlow's shape inference": "If.output_shapes StatelessIf.output_shapes "
    "Case.output_shapes StatelessCase.output_shapes While.output_shapes "
    "StatelessWhile.output_shapes FakeParam.shape",
    "It permits less care than Headrace always takes": "precision_config indices_are_sorted "
    "is_stable",
    "The module itself says so": "Sout has_token_input_output use_shardy_partitioner",
    "It is for building the gradient": "sparse_gradient",
    "TensorFlow's CPU kernel checks the indices either way": "Gather.validate_indices "
    "ResourceGather.validate_indices",
    "It repeats the length or the type of something else": "num_args Ncontext_dense internal_type",
    "TensorFlow promises no order without it, so the sorted one is right too": "sorted",
    "TensorFlow promises no values without it, so zeros are right too": "Empty.init",
    "Static tables that meet under one name must have the same entries, or the call fails": (
        "HashTable.use_node_name_sharing HashTableV2.use_node_name_sharing"
    ),
    "It says how TensorFlow schedules, tunes or reports on a pipeline": "metadata is_files sloppy "
    "replicate_on_split use_inter_op_parallelism force_synchronous use_unbounded_threadpool "
    "parallel_copy use_default_device slack_period legacy_autotune buffer_size_min "
    "serialized_options ModelDataset.algorithm cpu_budget ram_budget optimization_configs "
    "ParallelMapDatasetV2.deterministic ParallelBatchDataset.deterministic",
    "It chooses between two ways to fail on an OutOfRange error": "preserve_cardinality",
    "It repeats what the elements show": " ".join(
        f"{op}.output_shapes" for op in DATASET_OPS.split() if "Dataset" in op
    ),
    "The call starts the iterator, so its dataset says all": "IteratorV2.* AnonymousIterator.* "
    "AnonymousIteratorV2.* AnonymousIteratorV3.* IteratorGetNextAsOptional.* "
    "IteratorGetNext.output_shapes",
    "Nothing is printed": "Print.* PrintV2.*",
    "It says where values lie, which changes none; the tests of meshes read those that count": (
        "XlaSharding.* TPUReplicateMetadata.* TPUReplicatedInput.* TPUPartitionedInput.* "
        "TPUPartitionedInputV2.* partition_dim partition_dims"
    ),
    "The answer is exact, so it meets any target": "recall_target reduction_input_size_override",
    "It tunes TensorFlow's own buckets": "initial_num_buckets max_load_factor",
    "Dropout between layers is refused, and hits are not random": "CudnnRNN.seed CudnnRNN.seed2 "
    "CudnnRNNV2.seed CudnnRNNV2.seed2 CudnnRNNV3.seed CudnnRNNV3.seed2 ComputeAccidentalHits.seed "
    "ComputeAccidentalHits.seed2",
    "The parameters are joined in the order in which they are listed": (
        "CudnnRNNCanonicalToParams.* CudnnRNNCanonicalToParamsV2.*"
    ),
    "Outside a function no two nodes have one name, and none can hold these": (
        "MutableHashTable.use_node_name_sharing MutableHashTableOfTensors.use_node_name_sharing "
        "MutableDenseHashTable.use_node_name_sharing"
    ),
    "The edges of the graph already tell which one is meant": "var_name",
    "The op is refused": "RecvTPUEmbeddingActivations.* SendTPUEmbeddingGradients.*",
}
EXCUSED = {entry for entries in WITHOUT_EFFECT.values() for entry in entries.split()}


def spellings(op, attribute):
    return {attribute, f"{op}.{attribute}", f"{op}.*"}


@pytest.fixture(scope="module")
def registry(build_dir):
    """Each op's attributes, but for those that only repeat its inputs' types and numbers."""
    names = subprocess.check_output([build_dir / "bin" / "headrace-opt", "--list-ops"], text=True)
    found = {}
    for op in filter(None, map(op_def_registry.get, names.split())):
        implied = {
            name
            for port in op.input_arg
            for name in (port.type_attr, port.type_list_attr, port.number_attr)
        }
        found |= {(op.name, attr.name): attr for attr in op.attr if attr.name not in implied}
    return found


def nodes_of(graph):
    return [*graph.node, *(node for f in graph.library.function for node in f.node_def)]


class Probe:
    def __init__(self, function, inputs, folder):
        self.traced, self.inputs = Traced(function, inputs, folder), inputs
        self.usual = self.outcome(self.traced.graph)

    def outcome(self, graph):
        self.traced.path.write_bytes(graph.SerializeToString())
        try:
            model = self.traced.load(threads=1, **MODES["evaluator"][0])
            named = {f"x{i}": x for i, x in enumerate(self.inputs) if f"x{i}" in model.inputs}
            return repr(model.inputs), [
                (y.dtype, y.tobytes() if y.dtype != object else y.tolist(), y.shape)
                for y in model(**named).values()
            ]
        except headrace.Error as error:
            return str(error)

    def notices(self, op, attribute):
        """Whether a value that the attribute cannot have changes the outcome."""
        for index, node in enumerate(nodes_of(self.traced.graph)):
            if node.op != op:
                continue
            graph = tf.compat.v1.GraphDef()
            graph.CopyFrom(self.traced.graph)
            value = nodes_of(graph)[index].attr[attribute.name]
            is_choice = attribute.type == "string" and attribute.allowed_values.list.s
            if "string" in attribute.type and not is_choice:
                value.i = 7
            else:
                value.s = b"nonsense"
            if self.outcome(graph) != self.usual:
                return self.outcome(self.traced.graph) == self.usual
        return False


def calls_of(op):
    dtypes, calls = all_cases()[op]
    for dtype in [dtype for dtype in dtypes if has_kernel(op, dtype)] or dtypes:
        yield from calls(dtype)


def test_each_attribute_is_read_or_has_no_effect(registry, tmp_path):
    unread = {key: attr for key, attr in registry.items() if not spellings(*key) & EXCUSED}
    assert len(unread) > 600

    def strike_off(function, inputs):
        probe = Probe(function, inputs, tmp_path)
        present = {node.op for node in nodes_of(probe.traced.graph)}
        for (op, name), attribute in list(unread.items()):
            if op in present and probe.notices(op, attribute):
                del unread[op, name]

    for function in GRAPHS:
        strike_off(lambda function=function: function(tmp_path), [])
    for op in sorted({op for op, _ in unread} & all_cases().keys()):
        for call in calls_of(op):
            if all(other != op for other, _ in unread):
                break
            strike_off(call.function, call.inputs)
    assert [f"{op}.{name}" for op, name in unread] == []


def test_each_excuse_is_for_an_attribute(registry):
    assert EXCUSED - {entry for key in registry for entry in spellings(*key)} == set()


def test_an_ignored_attribute_is_found_out(registry, tmp_path):
    probe = Probe(lambda x: x @ x, [sample("float32", 2, 2)], tmp_path)
    assert probe.notices("MatMul", registry["MatMul", "transpose_a"])
    assert not probe.notices("MatMul", registry["MatMul", "grad_a"])
