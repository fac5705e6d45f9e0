"""Ops that the importer or the passes on the graph remove, which no eager call gives."""

from op_cases import TESTED_ELSEWHERE

DATASET_OPS = (
    "TensorSliceDataset TensorDataset RangeDataset MapDataset ScanDataset "
    "ParallelMapDataset ParallelMapDatasetV2 FlatMapDataset FilterDataset TakeWhileDataset "
    "TakeDataset SkipDataset ZipDataset ConcatenateDataset RepeatDataset BatchDataset "
    "BatchDatasetV2 ParallelBatchDataset PaddedBatchDataset PaddedBatchDatasetV2 UnbatchDataset "
    "PrefetchDataset OptionsDataset ModelDataset OptimizeDataset MaxIntraOpParallelismDataset "
    "PrivateThreadPoolDataset ReduceDataset DatasetToSingleElement IteratorV2 AnonymousIterator "
    "AnonymousIteratorV2 AnonymousIteratorV3 MakeIterator IteratorGetNext DeleteIterator "
    "IteratorGetNextAsOptional RewriteDataset"
)

for test, names in {
    "test_graph_passes.py": "If StatelessIf Case StatelessCase While StatelessWhile BatchFunction "
    "XlaSharding TPUReplicateMetadata TPUReplicatedInput TPUReplicatedOutput TPUCompilationResult "
    "TPUPartitionedInput TPUPartitionedInputV2 TPUPartitionedOutput TPUPartitionedOutputV2 "
    "RecvTPUEmbeddingActivations SendTPUEmbeddingGradients",
    "test_tf1_control_flow.py": "Switch RefSwitch Merge RefMerge Enter RefEnter Exit RefExit "
    "NextIteration RefNextIteration RefIdentity LoopCond ControlTrigger",
    "test_datasets.py": DATASET_OPS,
    "test_xla_ops.py": "XlaCallModule XlaConvV2 XlaDotV2 XlaEinsum XlaGather XlaPad "
    "XlaReduceWindow XlaScatter XlaVariadicReduceV2 XlaVariadicSort",
}.items():
    TESTED_ELSEWHERE |= dict.fromkeys(names.split(), test)
