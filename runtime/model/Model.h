#pragma once

#include "runtime/executor/Executor.h"
#include "runtime/model/Options.h"

#include <deque>
#include <set>

namespace headrace {

struct UnsupportedOp {
  std::string op;
  int64_t count = 0;
  std::string node; ///< The first that uses it.
};

/// What can be said of a model without compiling it.
struct ModelInfo {
  std::string format;
  std::vector<std::string> tags;
  std::vector<Signature> signatures;
  /// For each signature that cannot be called, the error that says why.
  std::map<std::string, std::string> problems;
  std::vector<TensorSpec> variables;
  /// Those that compiled code reads from the state. The rest are frozen.
  std::set<std::string> mutableVariables;
  std::map<std::string, int64_t> ops;
  std::vector<UnsupportedOp> unsupportedOps;
};

/// A signature, and what is known of its inputs.
struct Request {
  size_t signature = 0;
  std::vector<Input> inputs;
};

/// How compiled code and the reference evaluator compare on one call.
struct Verification {
  struct Difference {
    std::string name; ///< Of an output or a node.
    std::string op;
    bool matches = true;
    double error = 0; ///< The largest difference, over the reference's largest magnitude.
  };
  std::vector<Difference> outputs;
  std::optional<Difference> firstNode;
};

/// A loaded model: its signatures, and the variants that serve them. Thread-safe.
class Model {
public:
  Model(ModelInfo info, std::unique_ptr<ConstantStore> constants, const Options &options);
  Model(const Model &) = delete;
  Model &operator=(const Model &) = delete;
  virtual ~Model() = default;

  const ModelInfo &info() const { return about; }
  ThreadPool &pool() { return threads; }

  /// The index of a signature that can be called; an empty name means the default one.
  size_t findSignature(std::string_view name) const;

  /// The first variant that fits, which is made now if need be.
  std::shared_ptr<const format::VariantT> variantFor(const Request &request);
  std::shared_ptr<const Executable> executableFor(const Request &request);

  /// Writes a .hrx file that serves `requests`.
  virtual void writeProgram(std::span<const Request> requests,
                            const std::filesystem::path &path) = 0;

  virtual Verification verify(const Request &request, double tolerance) = 0;

  State state;

protected:
  /// Makes a variant that fits `request`, as none so far does. One thread calls it at a time.
  virtual std::unique_ptr<format::VariantT> makeVariant(const Request &request) = 0;

  void addVariant(size_t signature, std::unique_ptr<format::VariantT> variant);
  ConstantStore &constants() { return *store; }

private:
  struct Entry {
    size_t signature = 0;
    std::shared_ptr<const format::VariantT> variant;
    std::shared_ptr<const Executable> executable;
  };
  Entry *find(const Request &request);
  Entry &findOrMake(const Request &request);

  ModelInfo about;
  std::unique_ptr<ConstantStore> store;
  ThreadPool threads;

  std::mutex entriesMutex;
  std::deque<Entry> entries;
  std::mutex makingMutex; ///< Held while compiling, so that calls with code go on meanwhile.
};

/// Opens whatever the library that is linked can: each of the two defines this.
std::shared_ptr<Model> openModel(const std::filesystem::path &path, const Options &options);

/// Opens a .hrx file.
std::shared_ptr<Model> openProgram(const std::filesystem::path &path, const Options &options);

/// "'a', 'b', 'c'", or "none".
template <typename Items>
std::string listNames(const Items &items) {
  std::string text;
  for (const auto &item : items)
    text += (text.empty() ? "'" : ", '") + item.name + "'";
  return text.empty() ? "none" : text;
}

} // namespace headrace
