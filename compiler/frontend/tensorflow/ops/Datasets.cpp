// tf.data. None of these has a rewrite, since `lower-datasets` turns them into loops.

#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {
namespace {

OpDefs datasetOps() {
  return {
      {"TensorSliceDataset", "components* -> handle:variant", nullptr},
      {"TensorDataset", "components* -> handle:variant", nullptr},
      {"RangeDataset", "start, stop, step -> handle:variant", nullptr},

      {"MapDataset", "input_dataset, other_arguments* -> handle:variant", nullptr},
      {"ParallelMapDataset",
       "input_dataset, other_arguments*, num_parallel_calls -> handle:variant", nullptr},
      {"ParallelMapDatasetV2",
       "input_dataset, other_arguments*, num_parallel_calls -> handle:variant", nullptr},
      {"ScanDataset", "input_dataset, initial_state*, other_arguments* -> handle:variant", nullptr},
      {"FlatMapDataset", "input_dataset, other_arguments* -> handle:variant", nullptr},

      {"FilterDataset", "input_dataset, other_arguments* -> handle:variant", nullptr},
      {"TakeWhileDataset", "input_dataset, other_arguments* -> handle:variant", nullptr},
      {"TakeDataset", "input_dataset, count -> handle:variant", nullptr},
      {"SkipDataset", "input_dataset, count -> handle:variant", nullptr},

      {"ZipDataset", "input_datasets* -> handle:variant", nullptr},
      {"ConcatenateDataset", "input_dataset, another_dataset -> handle:variant", nullptr},
      {"RepeatDataset", "input_dataset, count -> handle:variant", nullptr},

      {"BatchDataset", "input_dataset, batch_size -> handle:variant", nullptr},
      {"BatchDatasetV2", "input_dataset, batch_size, drop_remainder -> handle:variant", nullptr},
      {"ParallelBatchDataset",
       "input_dataset, batch_size, num_parallel_calls, drop_remainder -> handle:variant", nullptr},
      {"PaddedBatchDataset",
       "input_dataset, batch_size, padded_shapes*, padding_values* -> handle:variant", nullptr},
      {"PaddedBatchDatasetV2",
       "input_dataset, batch_size, padded_shapes*, padding_values*, drop_remainder -> "
       "handle:variant",
       nullptr},
      {"UnbatchDataset", "input_dataset -> handle:variant", nullptr},

      // These only say how TensorFlow is to run the pipeline.
      {"PrefetchDataset", "input_dataset, buffer_size -> handle:variant", nullptr},
      {"OptionsDataset", "input_dataset -> handle:variant", nullptr},
      {"RewriteDataset", "input_dataset, rewrite_name -> handle:variant", nullptr},
      {"ModelDataset", "input_dataset -> handle:variant", nullptr},
      {"OptimizeDataset", "input_dataset, optimizations -> handle:variant", nullptr},
      {"MaxIntraOpParallelismDataset", "input_dataset, max_intra_op_parallelism -> handle:variant",
       nullptr},
      {"PrivateThreadPoolDataset", "input_dataset, num_threads -> handle:variant", nullptr},

      {"ReduceDataset",
       "input_dataset, initial_state*, other_arguments* -> components:output_types",
       nullptr,
       {},
       Effect::Writes},
      {"DatasetToSingleElement", "dataset -> components:output_types", nullptr, {}, Effect::Writes},

      {"IteratorV2", "-> handle:resource", nullptr},
      {"AnonymousIterator", "-> handle:resource", nullptr},
      {"AnonymousIteratorV2", "-> handle:resource, deleter:variant", nullptr},
      {"AnonymousIteratorV3", "-> handle:resource", nullptr},
      {"MakeIterator", "dataset, iterator ->", nullptr, {}, Effect::Writes},
      {"IteratorGetNext", "iterator -> components:output_types", nullptr, {}, Effect::Writes},
      {"IteratorGetNextAsOptional", "iterator -> optional:variant", nullptr, {}, Effect::Writes},
      {"DeleteIterator", "handle, deleter ->", nullptr},
  };
}

const OpFamily datasetFamily(Tier::Elementwise, datasetOps);

} // namespace
} // namespace headrace
