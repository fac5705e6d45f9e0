#include "compiler/formats/TextSchema.h"

namespace headrace::formats {
namespace {

using enum FieldKind;

constexpr FieldSchema dim[] = {{"size", 1, Integer}};
constexpr FieldSchema shape[] = {{"dim", 2, Message, dim}, {"unknown_rank", 3, Bool}};
constexpr FieldSchema tensor[] = {
    {"dtype", 1, DataType},      {"tensor_shape", 2, Message, shape}, {"tensor_content", 4, Bytes},
    {"float_val", 5, Float},     {"double_val", 6, Double},           {"int_val", 7, Integer},
    {"string_val", 8, Bytes},    {"scomplex_val", 9, Float},          {"int64_val", 10, Integer},
    {"bool_val", 11, Bool},      {"dcomplex_val", 12, Double},        {"half_val", 13, Integer},
    {"uint32_val", 16, Integer}, {"uint64_val", 17, Integer},
};

constexpr FieldSchema functionName[] = {{"name", 1, Bytes}};
constexpr FieldSchema listValue[] = {
    {"s", 2, Bytes},
    {"i", 3, Integer},
    {"f", 4, Float},
    {"b", 5, Bool},
    {"type", 6, DataType},
    {"shape", 7, Message, shape},
    {"tensor", 8, Message, tensor},
    {"func", 9, Message, functionName},
};
constexpr FieldSchema attrValue[] = {
    {"list", 1, Message, listValue},
    {"s", 2, Bytes},
    {"i", 3, Integer},
    {"f", 4, Float},
    {"b", 5, Bool},
    {"type", 6, DataType},
    {"shape", 7, Message, shape},
    {"tensor", 8, Message, tensor},
    {"placeholder", 9, Bytes},
    {"func", 10, Message, functionName},
};
constexpr FieldSchema attrEntry[] = {{"key", 1, Bytes}, {"value", 2, Message, attrValue}};
constexpr FieldSchema node[] = {
    {"name", 1, Bytes}, {"op", 2, Bytes}, {"input", 3, Bytes}, {"attr", 5, Message, attrEntry}};

constexpr FieldSchema argument[] = {{"name", 1, Bytes}, {"type", 3, DataType}};
constexpr FieldSchema opDef[] = {
    {"name", 1, Bytes}, {"input_arg", 2, Message, argument}, {"output_arg", 3, Message, argument}};
constexpr FieldSchema stringEntry[] = {{"key", 1, Bytes}, {"value", 2, Bytes}};
constexpr FieldSchema function[] = {
    {"signature", 1, Message, opDef},
    {"node_def", 3, Message, node},
    {"ret", 4, Message, stringEntry},
    {"control_ret", 6, Message, stringEntry},
};
constexpr FieldSchema library[] = {{"function", 1, Message, function}};
constexpr FieldSchema versions[] = {
    {"producer", 1, Integer}, {"min_consumer", 2, Integer}, {"bad_consumers", 3, Integer}};
constexpr FieldSchema graph[] = {
    {"node", 1, Message, node},
    {"library", 2, Message, library},
    {"versions", 4, Message, versions},
};

constexpr FieldSchema cooSparse[] = {
    {"values_tensor_name", 1, Bytes},
    {"indices_tensor_name", 2, Bytes},
    {"dense_shape_tensor_name", 3, Bytes},
};
constexpr FieldSchema component[] = {
    {"name", 1, Bytes}, {"dtype", 2, DataType}, {"tensor_shape", 3, Message, shape}};
constexpr FieldSchema composite[] = {{"components", 2, Message, component}};
constexpr FieldSchema tensorInfo[] = {
    {"name", 1, Bytes},
    {"dtype", 2, DataType},
    {"tensor_shape", 3, Message, shape},
    {"coo_sparse", 4, Message, cooSparse},
    {"composite_tensor", 5, Message, composite},
};
constexpr FieldSchema tensorInfoEntry[] = {{"key", 1, Bytes}, {"value", 2, Message, tensorInfo}};
constexpr FieldSchema signature[] = {{"inputs", 1, Message, tensorInfoEntry},
                                     {"outputs", 2, Message, tensorInfoEntry}};
constexpr FieldSchema signatureEntry[] = {{"key", 1, Bytes}, {"value", 2, Message, signature}};

constexpr FieldSchema savedVariable[] = {{"name", 6, Bytes}};
constexpr FieldSchema savedObject[] = {{"variable", 7, Message, savedVariable}};
constexpr FieldSchema concreteFunction[] = {{"bound_inputs", 2, Integer}};
constexpr FieldSchema concreteFunctionEntry[] = {{"key", 1, Bytes},
                                                 {"value", 2, Message, concreteFunction}};
constexpr FieldSchema objectGraph[] = {{"nodes", 1, Message, savedObject},
                                       {"concrete_functions", 2, Message, concreteFunctionEntry}};

constexpr FieldSchema asset[] = {{"tensor_info", 1, Message, component}, {"filename", 2, Bytes}};
constexpr FieldSchema any[] = {{"value", 2, Bytes},
                               {"type.googleapis.com/tensorflow.AssetFileDef", 2, Message, asset}};
constexpr FieldSchema anyList[] = {{"value", 1, Message, any}};
constexpr FieldSchema nodeList[] = {{"value", 1, Bytes}};
constexpr FieldSchema collection[] = {{"node_list", 1, Message, nodeList},
                                      {"any_list", 5, Message, anyList}};
constexpr FieldSchema collectionEntry[] = {{"key", 1, Bytes}, {"value", 2, Message, collection}};

constexpr FieldSchema metaInfo[] = {{"tags", 4, Bytes}};
constexpr FieldSchema saver[] = {{"restore_op_name", 3, Bytes}};
constexpr FieldSchema metaGraph[] = {
    {"meta_info_def", 1, Message, metaInfo},
    {"graph_def", 2, Message, graph},
    {"saver_def", 3, Message, saver},
    {"collection_def", 4, Message, collectionEntry},
    {"signature_def", 5, Message, signatureEntry},
    {"asset_file_def", 6, Message, asset},
    {"object_graph_def", 7, Message, objectGraph},
};

constexpr FieldSchema model[] = {
    {"saved_model_schema_version", 1, Integer},
    {"meta_graphs", 2, Message, metaGraph},
    {"node", 1, Message, node},
    {"library", 2, Message, library},
    {"versions", 4, Message, versions},
};

} // namespace

MessageSchema modelSchema() { return model; }

} // namespace headrace::formats
