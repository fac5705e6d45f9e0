/// Headrace's C API.
///
///   hr_model *model;  hr_model_load("model/", NULL, &model);
///   hr_call *call;    hr_call_create(model, NULL, &call);
///   hr_call_set_input(call, "x", &x);
///   hr_call_run(call);
///   hr_call_get_output(call, "y", &y);
///
/// A function that can fail returns NULL on success, or an error that the caller frees. A model
/// may be shared by many threads; a call belongs to one thread at a time. Every hr_*_free accepts
/// NULL.
#ifndef HEADRACE_HEADRACE_H
#define HEADRACE_HEADRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HR_API __attribute__((visibility("default")))

/// The library's version, as "major.minor.patch".
HR_API const char *hr_version(void);

/// How many threads can run at once, within this thread's affinity and the cgroup's CPU quota.
HR_API size_t hr_available_threads(void);

//===-- Errors --------------------------------------------------------------------------------===//

typedef struct hr_error hr_error;

typedef enum hr_error_kind {
  HR_ERROR_MODEL = 1,       ///< The model's files are missing, damaged or inconsistent.
  HR_ERROR_UNSUPPORTED = 2, ///< The model is valid, but needs something that Headrace lacks.
  HR_ERROR_INPUT = 3,       ///< A bad signature name, input, output buffer or option.
  HR_ERROR_RUN = 4,         ///< An op failed on these inputs, as it would in TensorFlow.
  HR_ERROR_SYSTEM = 5,      ///< Memory ran out, or a file could not be written.
  HR_ERROR_INTERNAL = 6,    ///< A bug in Headrace.
  HR_ERROR_CANCELLED = 7,   ///< The call was cancelled.
  HR_ERROR_DEADLINE = 8,    ///< The call ran past its timeout.
} hr_error_kind;

HR_API hr_error_kind hr_error_get_kind(const hr_error *error);
HR_API const char *hr_error_get_message(const hr_error *error);
HR_API void hr_error_free(hr_error *error);
/// For the callbacks of an op to return. The message is copied.
HR_API hr_error *hr_error_create(hr_error_kind kind, const char *message);

/// The one of `names` that someone who wrote `typed` most likely meant, or NULL. The library's own
/// errors suggest names in this way.
HR_API const char *hr_closest_name(const char *typed, const char *const *names, size_t count);

//===-- Tensors -------------------------------------------------------------------------------===//

/// Element types, numbered as in TensorFlow.
typedef enum hr_dtype {
  HR_FLOAT32 = 1,
  HR_FLOAT64 = 2,
  HR_INT32 = 3,
  HR_UINT8 = 4,
  HR_INT16 = 5,
  HR_INT8 = 6,
  HR_STRING = 7, ///< Elements are hr_string.
  HR_COMPLEX64 = 8,
  HR_INT64 = 9,
  HR_BOOL = 10, ///< One byte, 0 or 1.
  HR_BFLOAT16 = 14,
  HR_UINT16 = 17,
  HR_COMPLEX128 = 18,
  HR_FLOAT16 = 19,
  HR_UINT32 = 22,
  HR_UINT64 = 23,
} hr_dtype;

/// The type's name as NumPy and TensorFlow spell it: "float32", "bool", "string".
HR_API const char *hr_dtype_name(hr_dtype dtype);
/// Bytes in one element.
HR_API size_t hr_dtype_size(hr_dtype dtype);

/// Any bytes; not terminated.
typedef struct hr_string {
  const char *data;
  size_t size;
} hr_string;

/// A dense row-major tensor in memory that someone else owns, aligned to its element type.
typedef struct hr_tensor {
  hr_dtype dtype;
  int32_t rank;
  const int64_t *shape;
  const void *data;
} hr_tensor;

/// What a signature declares. An unknown rank or size is -1.
typedef struct hr_tensor_spec {
  const char *name;
  hr_dtype dtype;
  int32_t rank;
  const int64_t *shape;
} hr_tensor_spec;

/// Memory that the library has handed over to the caller.
typedef struct hr_buffer hr_buffer;
HR_API void hr_buffer_free(hr_buffer *buffer);

//===-- Models --------------------------------------------------------------------------------===//

typedef struct hr_options hr_options;
HR_API hr_options *hr_options_create(void);
HR_API void hr_options_free(hr_options *options);

/// Sets an option, by the name of the command's flag without its dashes: ("threads", "2"),
/// ("limit", "memory=2GB"), ("map-files", "true"). docs/command.md says what each means, and
/// hr_options_describe lists them. Setting one that repeats again adds to its values.
HR_API hr_error *hr_options_set(hr_options *options, const char *name, const char *value);

/// Adds the inputs of one call to the calibration data, as the option "calibration" does with those
/// in a file. They are copied, and checked when a model is loaded.
HR_API hr_error *hr_options_add_calibration(hr_options *options, const char *const *names,
                                            const hr_tensor *tensors, size_t count);

/// What the text of an option's value stands for.
typedef enum hr_option_kind {
  HR_OPTION_TEXT = 1,
  HR_OPTION_SWITCH = 2,  ///< "true" or "false". Its flag takes no value.
  HR_OPTION_COUNT = 3,   ///< A positive whole number.
  HR_OPTION_SECONDS = 4, ///< "0.5"
  HR_OPTION_BYTES = 5,   ///< "1500", "500MB"
  HR_OPTION_FOLDER = 6,  ///< A path, or "" for none.
  HR_OPTION_PAIR = 7,    ///< "NAME=VALUE"
} hr_option_kind;

/// One option. Its texts live as long as the library.
typedef struct hr_option_spec {
  const char *name;
  hr_option_kind kind;
  bool repeats;
  const char *placeholder; ///< Stands for the value in help, as "N" does; "" for a switch.
  const char *help;        ///< One line.
  const char *heading;     ///< The part of the command's help that lists it.
  const char *commands;    ///< Those that take it as a flag, with spaces between: "explain export".
} hr_option_spec;

/// Fills in `spec` for the option at `index`, from 0. Returns false past the last one.
HR_API bool hr_options_describe(size_t index, hr_option_spec *spec);

/// Called on a thread that waits for the compiler, with a line that says what that is about to do,
/// and with "" when the wait is over; never for work in the background. It must not use the model.
typedef void (*hr_progress_callback)(const char *step, void *user);
/// `user` must outlive the models that are loaded with these options, and their calls and clones.
HR_API void hr_options_set_progress(hr_options *options, hr_progress_callback callback, void *user);

typedef struct hr_model hr_model;

/// Opens a SavedModel, a GraphDef or a .hrx file; libheadrace-runtime opens only the last.
/// Nothing is compiled yet. `options` may be NULL.
HR_API hr_error *hr_model_load(const char *path, const hr_options *options, hr_model **model);
/// Calls keep their model alive, so it may be freed before them.
HR_API void hr_model_free(hr_model *model);

/// The absolute path of the file that holds the model's graph or code.
HR_API const char *hr_model_file(const hr_model *model);
/// "savedmodel", "graphdef" or "hrx".
HR_API const char *hr_model_format(const hr_model *model);
/// Text that is equal for two loads only if they found the same graph, weights and assets. Calls,
/// assignments and restores do not change it.
HR_API const char *hr_model_fingerprint(const hr_model *model);

/// A GraphDef has one signature, "serving_default".
HR_API size_t hr_model_signature_count(const hr_model *model);
HR_API const char *hr_model_signature_name(const hr_model *model, size_t index);
/// A SavedModel's signatures as its file declares them, with their methods and defaults: an encoded
/// protobuf whose field 1 is a map from names to TensorFlow's SignatureDef. Empty for any other
/// model. It lives as long as the model.
HR_API hr_string hr_model_signature_defs(const hr_model *model);

/// Under an MPI launcher, a model with a mesh runs one device in each of `count` processes, and
/// this one is `rank`. Each must make the same calls with the same inputs, and gets all of the
/// outputs. Otherwise the rank is 0 and the count 1. Fails unless the job has a rank for each
/// device.
HR_API hr_error *hr_model_rank(const hr_model *model, size_t *rank, size_t *count);

/// Whether the model has the option `local-io`, or was compiled with it. Each rank then gives only
/// its own block of an input that is sharded, and gets only its own block of such an output. A
/// shape that is set with no values is still that of the whole.
HR_API bool hr_model_has_local_io(const hr_model *model);

/// Gives every rank the `size` bytes that each has at `own`, in the order of the ranks. `all` has
/// room for them. All ranks must call this together, with the same size.
HR_API hr_error *hr_model_gather(const hr_model *model, const void *own, size_t size, void *all);

//===-- State ---------------------------------------------------------------------------------===//
//
// A model's variables and tables last from call to call. They are restored, and the model's init op
// runs, when they are first needed. Each function here sees them between two calls.

/// Another instance, which shares the code and the frozen weights. Its state starts as a copy.
HR_API hr_error *hr_model_clone(hr_model *model, hr_model **clone);

typedef struct hr_variable_spec {
  hr_tensor_spec tensor;
  const char *key; ///< In checkpoints.
  /// Whether it is folded and packed for the code. Calls read the others anew each time.
  bool frozen;
} hr_variable_spec;

/// These live as long as the model.
HR_API size_t hr_model_variable_count(const hr_model *model);
HR_API const hr_variable_spec *hr_model_variable_spec(const hr_model *model, size_t index);

/// A copy of a variable's value, whose shape and elements stay valid until `buffer` is freed.
HR_API hr_error *hr_model_get_variable(hr_model *model, const char *name, hr_tensor *tensor,
                                       hr_buffer **buffer);

/// Copies a value of the variable's type and shape, converted as for hr_call_set_input. For a
/// frozen variable, the next call derives its constants again but compiles nothing; a .hrx file
/// refuses.
HR_API hr_error *hr_model_set_variable(hr_model *model, const char *name, const hr_tensor *tensor);

/// As hr_model_set_variable, for several at once: all of them change, or none.
HR_API hr_error *hr_model_set_variables(hr_model *model, const char *const *names,
                                        const hr_tensor *tensors, size_t count);

/// The values that several variables have at one moment, each with a buffer to free. They are not
/// copies, so do not write to them; and a call copies a variable to update it until its buffer is
/// freed. On failure there is no buffer.
HR_API hr_error *hr_model_view_variables(hr_model *model, const char *const *names, size_t count,
                                         hr_tensor *tensors, hr_buffer **buffers);

/// Memory of the caller's that is to hold a mutable variable.
typedef struct hr_loan {
  const char *name;
  hr_tensor tensor;
  /// Whether calls may update it in place. They need not: hr_model_view_variables finds the value.
  bool writable;
} hr_loan;

/// As hr_model_set_variables, but numbers that are aligned to 64 bytes are not copied. The caller
/// must not change or free them until `release` is called, which happens once, also on failure: on
/// any thread, when all of the variables have other memory or the model is gone. It must not use
/// the model.
HR_API hr_error *hr_model_lend_variables(hr_model *model, const hr_loan *loans, size_t count,
                                         void (*release)(void *user), void *user);

/// A mutable lookup table that the model's checkpoint has.
typedef struct hr_table_spec {
  const char *name;
  const char *key;       ///< Of its keys, in checkpoints.
  hr_tensor_spec keys;   ///< A vector of any size.
  hr_tensor_spec values; ///< A row for each key.
} hr_table_spec;

/// These live as long as the model.
HR_API size_t hr_model_table_count(const hr_model *model);
HR_API const hr_table_spec *hr_model_table_spec(const hr_model *model, size_t index);

/// Copies of a table's keys and values, in the order in which they were added. `buffers` gets two:
/// that of the keys, and that of the values.
HR_API hr_error *hr_model_get_table(hr_model *model, const char *name, hr_tensor *keys,
                                    hr_tensor *values, hr_buffer **buffers);
/// Replaces all that a table holds.
HR_API hr_error *hr_model_set_table(hr_model *model, const char *name, const hr_tensor *keys,
                                    const hr_tensor *values);

/// Writes "<prefix>.index" and "<prefix>.data-00000-of-00001" for TensorFlow or Headrace to
/// restore. Wherever this is interrupted, the prefix names the previous checkpoint or the new one,
/// whole.
HR_API hr_error *hr_model_save_checkpoint(hr_model *model, const char *prefix);

/// Sets every variable and mutable table from a checkpoint, or on failure none.
HR_API hr_error *hr_model_restore_checkpoint(hr_model *model, const char *prefix);

/// The state as bytes, which stay valid until `buffer` is freed. They are for the same model and
/// version of Headrace in another process, and unlike a checkpoint have unsaved variables too.
HR_API hr_error *hr_model_export_state(hr_model *model, hr_string *state, hr_buffer **buffer);
HR_API hr_error *hr_model_import_state(hr_model *model, hr_string state);

//===-- Calls ---------------------------------------------------------------------------------===//

/// One caller's use of a signature: its bound tensors and working memory. Reuse it; a warm call
/// of compiled code with the same shapes allocates nothing. The memory of a large run is freed once
/// a few runs in a row have been far smaller.
typedef struct hr_call hr_call;

/// A NULL signature means "serving_default", or the only one.
HR_API hr_error *hr_call_create(hr_model *model, const char *signature, hr_call **call);
HR_API void hr_call_free(hr_call *call);

/// The signature's name, and its inputs and outputs. These live as long as the call.
HR_API const char *hr_call_signature_name(const hr_call *call);
HR_API size_t hr_call_input_count(const hr_call *call);
HR_API const hr_tensor_spec *hr_call_input_spec(const hr_call *call, size_t index);
HR_API size_t hr_call_output_count(const hr_call *call);
HR_API const hr_tensor_spec *hr_call_output_spec(const hr_call *call, size_t index);
/// Whether a run may leave the input unbound, because the graph has a default for it.
HR_API bool hr_call_input_is_optional(const hr_call *call, size_t index);

/// Finds an input by its name in the signature, or by its node's name with or without ":0".
HR_API hr_error *hr_call_find_input(const hr_call *call, const char *name, size_t *index);

/// Binds an input, named as for hr_call_find_input, and checks it against the signature. Numbers
/// are not copied: they must stay valid while the call runs, and are never written. Strings are
/// copied. float64 and int64 values are converted for a float32 or int32 input, if they fit.
HR_API hr_error *hr_call_set_input(hr_call *call, const char *name, const hr_tensor *tensor);

/// Gives an input only a shape, in which -1 stands for any size. That is enough for
/// hr_call_prepare, hr_call_explain and hr_model_compile.
HR_API hr_error *hr_call_set_input_shape(hr_call *call, const char *name, int32_t rank,
                                         const int64_t *shape);

/// Unbinds every input.
HR_API void hr_call_clear_inputs(hr_call *call);

/// Has a numeric output written to the caller's memory, which must not overlap an input. A run
/// whose output needs more than `capacity` bytes fails. NULL undoes the binding.
HR_API hr_error *hr_call_set_output(hr_call *call, const char *name, void *data, size_t capacity);

/// Compiles now for the bound shapes, so that no run has to. An input that is not bound has the
/// shape that the signature declares.
HR_API hr_error *hr_call_prepare(hr_call *call);

/// Whether calls can be batched: their inputs joined along dimension 0 and run once, and each
/// output split along it. True only if it is proved that a batch which succeeds gives each call its
/// own answer, up to the order of float sums. In each call, all inputs must have the same number of
/// rows, and at least one; their other sizes must be those of the other calls. If a batch fails,
/// run its calls singly, since the error may tell of any of them.
///
/// It ignores the bound inputs. It takes the code for the shapes that the signature declares, and
/// compiles that if need be. docs/shapes.md says what can be proved.
HR_API hr_error *hr_call_rows_are_independent(hr_call *call, bool *independent);

/// Runs the signature. If no code fits the inputs, it first waits for code that takes every shape
/// which the signature declares; docs/shapes.md has the rules.
HR_API hr_error *hr_call_run(hr_call *call);

/// Has each later run fail with HR_ERROR_DEADLINE once it has taken so long; 0 is for ever. Waiting
/// for other calls counts, but compiling does not. It starts as the model's option "timeout".
HR_API hr_error *hr_call_set_timeout(hr_call *call, double seconds);

/// Makes the run in progress fail with HR_ERROR_CANCELLED before its next kernel. One that writes
/// variables or tables stops only before it starts, or at the next iteration of a loop, and what it
/// has written remains. Any thread or signal handler may call this.
///
/// With no run in progress, the next run fails. But a cancel that follows a run is taken to have
/// come too late for it, and is forgotten, if an input is bound before the next.
/// hr_call_clear_inputs forgets any cancel.
HR_API void hr_call_cancel(hr_call *call);

/// A token that cancels the runs that are given it, whenever they start, and no others. Once
/// cancelled it stays so. A server makes one for each request.
typedef struct hr_cancellation hr_cancellation;
/// NULL if memory has run out.
HR_API hr_cancellation *hr_cancellation_create(void);
/// It must outlive the runs that are given it.
HR_API void hr_cancellation_free(hr_cancellation *cancellation);
/// Any thread or signal handler may call these two.
HR_API void hr_cancellation_cancel(hr_cancellation *cancellation);
HR_API bool hr_cancellation_is_cancelled(const hr_cancellation *cancellation);

/// As hr_call_run, with a timeout for this run alone that covers everything, compiling too. With 0
/// or less, the time is up already. With INFINITY, the call's usual timeout applies.
/// `cancellation` may be NULL.
HR_API hr_error *hr_call_run_within(hr_call *call, double seconds,
                                    const hr_cancellation *cancellation);

/// An output of the last run, valid until the next one.
HR_API hr_error *hr_call_get_output(hr_call *call, const char *name, hr_tensor *tensor);

/// As hr_call_get_output, but the elements (not the shape) stay valid, and may be written, until
/// `buffer` is freed. An output can be taken once in a run.
HR_API hr_error *hr_call_take_output(hr_call *call, const char *name, hr_tensor *tensor,
                                     hr_buffer **buffer);

//===-- Ahead of time, and reports ------------------------------------------------------------===//

/// Writes a .hrx file with the signatures of `calls`, for their shapes as in hr_call_prepare. With
/// no calls it holds every signature, for the shapes that they declare. It starts from the model's
/// present state. Cancelling the first of `calls` stops it, and leaves `path` as it was.
HR_API hr_error *hr_model_compile(hr_model *model, hr_call *const *calls, size_t count,
                                  const char *path);

/// Writes the optimized graph as a "graphdef", a "savedmodel" or "stablehlo", for the signatures
/// and shapes that hr_model_compile would take. On failure `path` is as it was; it may not be part
/// of the model's own files.
HR_API hr_error *hr_model_export(hr_model *model, hr_call *const *calls, size_t count,
                                 const char *format, const char *path);

/// Each report is JSON text, which the caller frees; docs/reports.md lists the keys.
HR_API void hr_text_free(char *text);

/// Signatures, variables, op counts, and what a first call would refuse.
HR_API hr_error *hr_model_inspect(hr_model *model, char **json);
/// What the compiler decided for the bound shapes.
HR_API hr_error *hr_call_explain(hr_call *call, char **json);
/// Runs the call `runs` times on a clone, and reports the median time of each kernel and host op.
HR_API hr_error *hr_call_profile(hr_call *call, size_t runs, char **json);
/// Runs the call `runs` times on a clone, and reports when each kernel, host op and loop ran on
/// each of this process's devices, in the Trace Event format that Perfetto opens.
HR_API hr_error *hr_call_trace(hr_call *call, size_t runs, char **json);
/// Compares the outputs and the new state of compiled code with the reference evaluator's, on the
/// bound inputs. Floats may differ by `tolerance` times the largest finite magnitude in the
/// reference's tensor. The model's own state is unchanged. The reference is never in low precision,
/// and the report has the layers that are, with the error that each causes.
HR_API hr_error *hr_call_verify(hr_call *call, double tolerance, char **json);

/// The folder, size and limit of the compile cache that `options`, which may be NULL, choose.
HR_API hr_error *hr_cache_inspect(const hr_options *options, char **json);
/// Removes its entries, and nothing else in its folder.
HR_API hr_error *hr_cache_clear(const hr_options *options);

//===-- Ops of one's own ----------------------------------------------------------------------===//

/// One node's inputs, attributes and outputs, valid during one callback.
typedef struct hr_op_context hr_op_context;

/// Sets every output, or returns an error, to which Headrace adds the node's name. Several threads
/// may call it at once. It must not use the model whose call it is part of.
typedef hr_error *(*hr_op_callback)(hr_op_context *context, void *user);

/// A host op. Each list ends in NULL, or is NULL, and is written as for TensorFlow's REGISTER_OP.
typedef struct hr_op {
  const char *name;
  const char *const *inputs;     ///< "x: float", "parts: N * T"
  const char *const *outputs;    ///< In the same form.
  const char *const *attributes; ///< "scale: float = 1.0", "axes: list(int)"
  /// Runs when compiling, on inputs that have no data and in which a size may be -1. It calls
  /// hr_op_set_output_shape. If it is NULL, each output has the shape of the first input.
  hr_op_callback shapes;
  hr_op_callback run;
  void *user;
  /// Whether the op must run even if nothing uses its outputs.
  bool stateful;
  /// Any text that changes whenever `shapes` does. If it is NULL or empty, models with this op stay
  /// out of the compile cache.
  const char *version;
} hr_op;

/// Adds an op for every model that the process loads from now on. Its texts are copied.
HR_API hr_error *hr_register_op(const hr_op *op);

/// Lists of inputs and outputs are flattened.
HR_API size_t hr_op_input_count(const hr_op_context *context);
HR_API const hr_tensor *hr_op_input(const hr_op_context *context, size_t index);
HR_API size_t hr_op_output_count(const hr_op_context *context);
HR_API hr_dtype hr_op_output_dtype(const hr_op_context *context, size_t index);

/// A declared attribute as a scalar, or as a vector for a list or a shape. An int is int64, a float
/// is float32, and a type is an hr_dtype in an int32.
HR_API hr_error *hr_op_get_attribute(hr_op_context *context, const char *name, hr_tensor *value);

/// For `shapes`. A size of -1 is left for `run` to decide.
HR_API hr_error *hr_op_set_output_shape(hr_op_context *context, size_t index, int32_t rank,
                                        const int64_t *shape);
/// For `run`: gives the memory for an output of numbers.
HR_API hr_error *hr_op_allocate_output(hr_op_context *context, size_t index, int32_t rank,
                                       const int64_t *shape, void **data);
/// For `run`: copies an output, converted as for hr_call_set_input.
HR_API hr_error *hr_op_set_output(hr_op_context *context, size_t index, const hr_tensor *tensor);

/// For the `run` of an op whose only output has the type "resource", which runs when a model first
/// needs that. The model and its clones keep `resource` until they are gone. Then `release`, if it
/// is not NULL, is called on any thread; on failure, at once.
HR_API hr_error *hr_op_set_resource(hr_op_context *context, void *resource,
                                    void (*release)(void *resource));
HR_API bool hr_op_input_is_resource(const hr_op_context *context, size_t index);
/// For `run`: the resource that an input stands for. As a tensor, that input is a string which
/// names it. A graph could pass any resource, so this fails unless the op named `maker` made it.
/// With a NULL `maker`, any will do.
HR_API hr_error *hr_op_get_resource(hr_op_context *context, size_t index, const char *maker,
                                    void **resource);

#ifdef __cplusplus
}
#endif

#endif
