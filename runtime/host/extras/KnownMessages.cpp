#include "runtime/host/extras/KnownMessages.h"

#include "runtime/core/Text.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <charconv>

namespace headrace::host {
namespace {

struct KnownMessage {
  std::string_view name, fields;
};

/// A field is name:type=number, after a `*` if it is repeated. Strings and messages are both read
/// as bytes, and an enum as an int32.
constexpr KnownMessage knownMessages[] = {
    {"tensorflow.Example", "features:bytes=1"},
    {"tensorflow.SequenceExample", "context:bytes=1 feature_lists:bytes=2"},
    {"tensorflow.Features", "*feature:bytes=1"},
    {"tensorflow.Features.FeatureEntry", "key:bytes=1 value:bytes=2"},
    {"tensorflow.FeatureLists", "*feature_list:bytes=1"},
    {"tensorflow.FeatureLists.FeatureListEntry", "key:bytes=1 value:bytes=2"},
    {"tensorflow.FeatureList", "*feature:bytes=1"},
    {"tensorflow.Feature", "bytes_list:bytes=1 float_list:bytes=2 int64_list:bytes=3"},
    {"tensorflow.BytesList", "*value:bytes=1"},
    {"tensorflow.FloatList", "*value:float=1"},
    {"tensorflow.Int64List", "*value:int64=1"},

    {"tensorflow.TensorShapeProto", "*dim:bytes=2 unknown_rank:bool=3"},
    {"tensorflow.TensorShapeProto.Dim", "size:int64=1 name:bytes=2"},
    {"tensorflow.TensorProto",
     "dtype:int32=1 tensor_shape:bytes=2 version_number:int32=3 tensor_content:bytes=4 "
     "*float_val:float=5 *double_val:double=6 *int_val:int32=7 *string_val:bytes=8 "
     "*scomplex_val:float=9 *int64_val:int64=10 *bool_val:bool=11 *dcomplex_val:double=12 "
     "*half_val:int32=13 *resource_handle_val:bytes=14 *variant_val:bytes=15 "
     "*uint32_val:uint32=16 *uint64_val:uint64=17 float8_val:bytes=18"},

    {"tensorflow.Event",
     "wall_time:double=1 step:int64=2 file_version:bytes=3 graph_def:bytes=4 summary:bytes=5 "
     "log_message:bytes=6 session_log:bytes=7 tagged_run_metadata:bytes=8 meta_graph_def:bytes=9 "
     "source_metadata:bytes=10"},
    {"tensorflow.Summary", "*value:bytes=1"},
    {"tensorflow.Summary.Value",
     "tag:bytes=1 simple_value:float=2 obsolete_old_style_histogram:bytes=3 image:bytes=4 "
     "histo:bytes=5 audio:bytes=6 node_name:bytes=7 tensor:bytes=8 metadata:bytes=9"},
    {"tensorflow.Summary.Image",
     "height:int32=1 width:int32=2 colorspace:int32=3 encoded_image_string:bytes=4"},
    {"tensorflow.Summary.Audio", "sample_rate:float=1 num_channels:int64=2 length_frames:int64=3 "
                                 "encoded_audio_string:bytes=4 content_type:bytes=5"},
    {"tensorflow.HistogramProto", "min:double=1 max:double=2 num:double=3 sum:double=4 "
                                  "sum_squares:double=5 *bucket_limit:double=6 *bucket:double=7"},

    {"google.protobuf.Any", "type_url:bytes=1 value:bytes=2"},
    {"google.protobuf.Duration", "seconds:int64=1 nanos:int32=2"},
    {"google.protobuf.Timestamp", "seconds:int64=1 nanos:int32=2"},
    {"google.protobuf.BoolValue", "value:bool=1"},
    {"google.protobuf.BytesValue", "value:bytes=1"},
    {"google.protobuf.DoubleValue", "value:double=1"},
    {"google.protobuf.FloatValue", "value:float=1"},
    {"google.protobuf.Int32Value", "value:int32=1"},
    {"google.protobuf.Int64Value", "value:int64=1"},
    {"google.protobuf.StringValue", "value:bytes=1"},
    {"google.protobuf.UInt32Value", "value:uint32=1"},
    {"google.protobuf.UInt64Value", "value:uint64=1"},
};

constexpr std::pair<std::string_view, ProtoType> protoTypeNames[] = {
    {"bytes", ProtoType::Bytes},   {"bool", ProtoType::Bool},     {"float", ProtoType::Float},
    {"double", ProtoType::Double}, {"int32", ProtoType::Int32},   {"int64", ProtoType::Int64},
    {"uint32", ProtoType::UInt32}, {"uint64", ProtoType::UInt64},
};

} // namespace

std::optional<std::string> knownDescriptor(std::string_view name) {
  using enum DescriptorFields::Number;
  const KnownMessage *found = std::ranges::find(knownMessages, name, &KnownMessage::name);
  if (found == std::end(knownMessages))
    return std::nullopt;
  std::string descriptor;
  protozero::pbf_writer message(descriptor);
  for (std::string_view rest = found->fields; !rest.empty();) {
    std::string_view text = takeUntil(rest, ' ');
    protozero::pbf_writer field(message, MessageFields);
    if (text.starts_with('*')) {
      field.add_enum(Label, DescriptorFields::repeatedLabel);
      text.remove_prefix(1);
    }
    field.add_string(Name, std::string(takeUntil(text, ':')));
    const auto *type = std::ranges::find(protoTypeNames, takeUntil(text, '='),
                                         [](const auto &pair) { return pair.first; });
    field.add_enum(Type, static_cast<int>(type->second));
    int32_t tag = 0;
    std::from_chars(text.begin(), text.end(), tag);
    field.add_int32(Tag, tag);
  }
  return descriptor;
}

} // namespace headrace::host
