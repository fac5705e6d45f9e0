// What a model sees of the world outside: the time, files that it may read, and the summaries that
// it writes for TensorBoard.

#include "runtime/checkpoint/Confine.h"
#include "runtime/checkpoint/Crc.h"
#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/checkpoint/TensorMessage.h"
#include "runtime/core/File.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"
#include "runtime/host/Tables.h"

#include <fcntl.h>
#include <protozero/pbf_writer.hpp>
#include <sys/file.h>
#include <unistd.h>

#include <cfloat>
#include <chrono>

namespace headrace::host {
namespace {

namespace fs = std::filesystem;
using Results = std::vector<Tensor>;

double secondsSinceEpoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Results timestamp(const Call &) {
  return {narrowed<double>({secondsSinceEpoch()}, DType::Float64, {})};
}

Results stringResult(std::string text) {
  Tensor result = Tensor::allocate(DType::String, {});
  result.elements<std::string>()[0] = std::move(text);
  return {result};
}

/// A file in the folder that the caller allows, or one of the model's own assets.
Results readFile(const Call &call) {
  const std::string &name = scalarOf<std::string>(call[0]);
  std::error_code ignored;
  if (auto path = checkpoint::confinePath(call.tables.filesFolder, name);
      path && is_regular_file(*path, ignored))
    return stringResult(std::string(HeldFile::open(*path)->readAll().view));
  if (const ModelFolder *folder = call.tables.folder.get();
      folder && std::ranges::count(folder->fileNames(), name) > 0) {
    Tensor bytes = folder->read(name);
    return stringResult({static_cast<const char *>(bytes.data), bytes.byteSize()});
  }
  // One message for both, so that a model cannot find out which files exist elsewhere.
  fail(Fault::Run,
       "the file '{}' is missing, or is neither an asset of the model nor inside the option "
       "files-dir",
       name.c_str());
}

/// TensorBoard reads the files whose names have "tfevents", in the order of their names.
Results nameEventFile(const Call &call) {
  const std::string &folder = scalarOf<std::string>(call[0]);
  return stringResult(fmt::format("{}/events.out.tfevents.{:.0f}.headrace.{}{}",
                                  folder.empty() ? "." : folder, std::floor(secondsSinceEpoch()),
                                  getpid(), scalarOf<std::string>(call[1])));
}

/// An Event message as a TFRecord: its length and its bytes, each with a checksum.
std::string recordOf(int64_t step, uint32_t field, const std::string &content) {
  enum { EventTime = 1, EventStep };
  std::string event, record;
  protozero::pbf_writer writer(event);
  writer.add_double(EventTime, secondsSinceEpoch());
  writer.add_int64(EventStep, step);
  writer.add_bytes(field, content);
  wire::appendFixed32(record, event.size());
  wire::appendFixed32(record, event.size() >> 32);
  wire::appendFixed32(record, checkpoint::Crc().add(record).masked());
  record += event;
  wire::appendFixed32(record, checkpoint::Crc().add(event).masked());
  return record;
}

/// The inputs start with the file's name and the step. `describe` adds the fields of one value.
KernelMaker summary(void (*describe)(const Call &, protozero::pbf_writer &value)) {
  enum { EventVersion = 3, EventSummary = 5, SummaryValue = 1 };
  auto kernel = [describe](const Call &call) -> Results {
    const std::string &name = scalarOf<std::string>(call[0]);
    std::optional<fs::path> path = checkpoint::confinePath(call.tables.filesFolder, name);
    // The suffix is the model's, so it could otherwise lead to a file of another kind.
    if (!path || !path->filename().string().starts_with("events.out.tfevents."))
      return {};
    std::string value, message;
    protozero::pbf_writer writer(value);
    describe(call, writer);
    protozero::pbf_writer(message).add_message(SummaryValue, value);

    std::error_code ignored;
    fs::create_directories(path->parent_path(), ignored);
    Descriptor file(
        open(path->c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666));
    // Clones of a model share the file.
    bool isOpen = file.get() >= 0 && flock(file.get(), LOCK_EX) == 0;
    std::string records = isOpen && lseek(file.get(), 0, SEEK_END) == 0
                              ? recordOf(0, EventVersion, "brain.Event:2")
                              : "";
    if (!isOpen ||
        !file.writeAll(records + recordOf(scalarOf<int64_t>(call[1]), EventSummary, message)))
      fail(Fault::System, "cannot write '{}': {}", path->string(),
           std::generic_category().message(errno));
    return {};
  };
  return [kernel](const Attributes &) -> Kernel { return kernel; };
}

enum { ValueTag = 1, ValueScalar, ValueHistogram = 5, ValueTensor = 8, ValueMetadata };

void describeTensor(const Call &call, protozero::pbf_writer &value) {
  value.add_string(ValueTag, scalarOf<std::string>(call[3]));
  value.add_message(ValueTensor, wire::encodeTensor(call[2], /*listsStrings=*/true));
  if (const std::string &metadata = scalarOf<std::string>(call[4]); !metadata.empty())
    value.add_message(ValueMetadata, metadata);
}

void describeScalar(const Call &call, protozero::pbf_writer &value) {
  value.add_string(ValueTag, scalarOf<std::string>(call[2]));
  value.add_float(ValueScalar, static_cast<float>(numberIn<double>(call[3])));
}

/// The upper ends of TensorFlow's buckets, which grow by a tenth on either side of zero.
std::vector<double> bucketEnds() {
  std::vector<double> ends = {-DBL_MAX, 0, DBL_MAX};
  double end = 1e-12;
  while (end < 1e20) {
    ends.insert(ends.end(), {end, -end});
    end *= 1.1;
  }
  std::ranges::sort(ends);
  return ends;
}

void describeHistogram(const Call &call, protozero::pbf_writer &value) {
  enum { Least = 1, Most, Count, Sum, SumOfSquares, BucketEnds, BucketCounts };
  static const std::vector<double> ends = bucketEnds();
  std::vector<double> counts(ends.size()), keptEnds, keptCounts;
  double least = DBL_MAX, most = -DBL_MAX, sum = 0, squares = 0;
  for (double x : widened<double>(call[3])) {
    if (!std::isfinite(x))
      fail(Fault::Run, "the histogram '{}' has the value {}", scalarOf<std::string>(call[2]), x);
    ++counts[std::upper_bound(ends.begin(), ends.end() - 1, x) - ends.begin()];
    least = std::min(least, x);
    most = std::max(most, x);
    sum += x;
    squares += x * x;
  }
  // A run of empty buckets becomes one.
  for (size_t bucket = 0; bucket < ends.size(); ++bucket) {
    if (counts[bucket] > 0 || bucket + 1 == ends.size() || counts[bucket + 1] > 0) {
      keptEnds.push_back(ends[bucket]);
      keptCounts.push_back(counts[bucket]);
    }
  }
  value.add_string(ValueTag, scalarOf<std::string>(call[2]));
  protozero::pbf_writer histogram(value, ValueHistogram);
  histogram.add_double(Least, least);
  histogram.add_double(Most, most);
  histogram.add_double(Count, static_cast<double>(call[3].size()));
  histogram.add_double(Sum, sum);
  histogram.add_double(SumOfSquares, squares);
  histogram.add_packed_double(BucketEnds, keptEnds.begin(), keptEnds.end());
  histogram.add_packed_double(BucketCounts, keptCounts.begin(), keptCounts.end());
}

KernelDefs outsideKernels() {
  return {{"Timestamp", always(timestamp)},
          {"ReadFile", always(readFile)},
          {"NameSummaryFile", always(nameEventFile)},
          {"WriteSummary", summary(describeTensor)},
          {"WriteScalarSummary", summary(describeScalar)},
          {"WriteHistogramSummary", summary(describeHistogram)}};
}

const KernelFamily outsideFamily(outsideKernels);

} // namespace
} // namespace headrace::host
