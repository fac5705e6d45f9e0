#include "Callable.h"

namespace headrace::python {
namespace {

nb::object describeShape(const hr_tensor_spec &spec) {
  if (spec.rank < 0)
    return nb::none();
  nb::list sizes;
  for (const int64_t size : std::span(spec.shape, spec.rank))
    sizes.append(size < 0 ? nb::object(nb::none()) : nb::int_(size));
  return nb::tuple(sizes);
}

nb::list describe(const std::vector<hr_tensor_spec> &specs) {
  nb::list described;
  for (const hr_tensor_spec &spec : specs)
    described.append(
        nb::make_tuple(toPython(spec.name), hr_dtype_name(spec.dtype), describeShape(spec)));
  return described;
}

} // namespace

/// Sole use of one Binding. It moves between lists by splicing, which neither allocates nor fails.
class Callable::Lease {
public:
  explicit Lease(Callable &owner) : idle(owner.idle) {
    if (!idle.empty()) {
      held.splice(held.begin(), idle, idle.begin());
      return;
    }
    const char *signature = owner.signature ? owner.signature->c_str() : nullptr;
    held.emplace_back(withoutGil([&] { return Call(*owner.model, signature); }));
  }
  Lease(const Lease &) = delete;
  Lease &operator=(const Lease &) = delete;
  ~Lease() {
    held.front().unbind();
    idle.splice(idle.begin(), held);
  }

  Binding *operator->() { return &held.front(); }

private:
  std::list<Binding> &idle;
  std::list<Binding> held;
};

nb::dict Callable::call(nb::handle positional, nb::handle keywords) {
  Lease lease(*this);
  lease->bind(positional, keywords, Binding::TupleMeans::Values);
  withoutGil([&] { lease->call().run(); });
  return lease->takeOutputs();
}

void Callable::prepare(const nb::tuple &positional, const nb::dict &keywords) {
  Lease lease(*this);
  lease->bind(positional, keywords, Binding::TupleMeans::Shape);
  withoutGil([&] { lease->call().prepare(); });
}

nb::object Callable::explain(const nb::tuple &positional, const nb::dict &keywords) {
  Lease lease(*this);
  lease->bind(positional, keywords, Binding::TupleMeans::Shape);
  return toPython(withoutGil([&] { return lease->call().explain(); }));
}

void Callable::compile(const std::filesystem::path &path, const nb::tuple &positional,
                       const nb::dict &keywords) {
  Lease lease(*this);
  lease->bind(positional, keywords, Binding::TupleMeans::Shape);
  withoutGil([&] { model->compile(path, {&lease->call(), 1}); });
}

nb::list Callable::inputSpecs() { return describe(Lease(*this)->call().inputs()); }
nb::list Callable::outputSpecs() { return describe(Lease(*this)->call().outputs()); }

} // namespace headrace::python
