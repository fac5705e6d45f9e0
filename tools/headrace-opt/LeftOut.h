/// The ops of TensorFlow's registry that the op table lacks, for docs/ops.md. A test checks that
/// the patterns cover all of them, and that each pattern still fits one.
#pragma once

#include <string_view>

namespace headrace {

struct LeftOutFamily {
  std::string_view name, patterns, reason;
};

constexpr LeftOutFamily leftOutFamilies[] = {
    {"Input pipelines",
     "*Dataset* *Iterator* *StatsAggregator* *ThreadPoolHandle *MemoryCache *SeedGenerator "
     "DummyIterationCounter *ompressElement GetElementAtIndex GetOptions WindowOp DistributedSave",
     "They feed training, and run on threads of their own between calls. The usual ones run "
     "[within a call](datasets.md)."},
    {"Queues and readers",
     "*Queue* *Reader* *Stage* *Unstage* Map* OrderedMap* Barrier* *Accumulator* RecordInput Batch "
     "Unbatch* *TensorsMap",
     "They pass data from one running session call to another."},
    {"Python and sessions",
     "*PyFunc* *SessionHandle* *SessionTensor HostConst MlirPassthroughOp Abort SymbolicGradient "
     "SyncDevice",
     "They need TensorFlow's own process."},
    {"Debugging", "Debug* Copy CopyHost CheckPinned Fact", "TensorFlow's debugger inserts them."},
    {"TPUs",
     "*TPU* *Tpu* Infeed* Outfeed* Prelinearize* *Dedup* *CooTensor* *PhysicalReplica GlobalIterId "
     "StoreMinibatchStatisticsInFdo UpdateTaskIdAndGlobalCoreArray WorkerHeartbeat "
     "KthOrderStatistic MakeUnique TopK*Unique ComputeBatchSize *Xla*",
     "They drive a TPU's hardware, or XLA's runtime."},
    {"Communication", "Collective* Nccl* AllToAll Send Recv RemoteCall DTensor* *Rpc*",
     "A [mesh](mesh.md) chooses its own collectives from the layouts."},
    {"Files",
     "WriteFile MatchingFiles FileSystemSetConfiguration ImmutableConst GenerateVocabRemapping "
     "LoadAndRemapMatrix Save SaveSlices Restore RestoreSlice ShardedFilespec",
     "They list or write any file, or read checkpoints in TensorFlow's first format."},
    {"Other summaries", "*Summary *SummaryV2 CreateSummaryDbWriter ImportEvent",
     "TensorFlow 2 writes every kind of summary with `WriteSummary`."},
    {"Estimators",
     "*BoostedTrees* Sdca* NearestNeighbors KMC2ChainInitialization KmeansPlusPlusInitialization",
     "They belong to `tf.estimator`, which TensorFlow has removed."},
    {"The first quantized kernels", "Quantized* Requantiz* QuantizeDownAndShrinkRange",
     "Only TensorFlow 1's graph rewriters and oneDNN's passes make them."},
    {"Sparse matrices in CSR form", "*CSRSparseMatrix* SparseMatrix*",
     "They are variants that no public function makes."},
    {"Other variants", "TensorMap* EmptyTensorMap CompositeTensorVariant*",
     "Only private modules of TensorFlow and its gradients of extension types make them."},
    {"Gradients of fused recurrent layers",
     "BlockLSTMGrad* LSTMBlockCellGrad GRUBlockCellGrad CudnnRNNBackprop* CudnnRNNParams*",
     "Only training uses them, and cuDNN's depend on its private buffers."},
    {"Rare optimizers",
     "*ApplyAdagradDA *ApplyAddSign *ApplyPowerSign *ApplyProximal* *SparseApply*",
     "Keras uses none of them."},
    {"Earlier versions",
     "AdjustContrast Batch* Conv?DBackprop* CholeskyGrad DrawBoundingBoxes ExtractGlimpse "
     "MatrixExponential PlaceholderV2 QuantizeAndDequantize RandomCrop RandomPoisson RefSelect "
     "RngSkip SampleDistortedBoundingBox SelfAdjointEig Stack* Stateful* TensorArray* TileGrad "
     "ScatterNdNonAliasingAdd",
     "Today's functions make other ops in their place."},
    {"Internal ops", "_* Risc* CustomAggregator CalibrationStatisticsSaver DumpTensor",
     "TensorFlow's own passes and quantizer make them."},
    {"Rare ops",
     "AllCandidateSampler AudioMicrofrontend NegTrain Skipgram *UnigramCandidateSampler DecodeJxl "
     "EncodeProto Fractional*Pool* GenerateBoundingBoxProposals MatrixLogarithm MaxPool*GradGrad* "
     "NonDeterministicInts RandomIndexShuffle ScatterNdM?? SobolSample StochasticCastToInt",
     "They are seldom in a signature, and are not written yet."},
};

} // namespace headrace
