#include "runtime/host/Host.h"

namespace headrace::host {
namespace {

template <typename T>
const T &only(const std::vector<T> &values, std::string_view name) {
  if (values.size() != 1)
    fail(Fault::Model, "its attribute '{}' has the wrong kind of value", name);
  return values.front();
}

} // namespace

const Attributes::Values &Attributes::at(std::string_view name) const {
  auto found = values.find(name);
  if (found == values.end())
    fail(Fault::Model, "it lacks the attribute '{}'", name);
  return found->second;
}

int64_t Attributes::integer(std::string_view name) const { return only(integers(name), name); }

double Attributes::real(std::string_view name) const { return only(reals(name), name); }

const std::string &Attributes::text(std::string_view name) const { return only(texts(name), name); }

std::vector<DType> Attributes::dtypes(std::string_view name) const {
  std::vector<DType> types;
  for (int64_t code : integers(name))
    types.push_back(static_cast<DType>(code));
  return types;
}

std::vector<PartialShape> Attributes::shapes(std::string_view name) const {
  std::vector<PartialShape> shapes;
  for (std::span<const int64_t> rest = integers(name); !rest.empty();) {
    int64_t rank = rest.front();
    if (rank >= std::ssize(rest))
      fail(Fault::Model, "its attribute '{}' has the wrong kind of value", name);
    std::span<const int64_t> sizes = rest.subspan(1, std::max<int64_t>(rank, 0));
    shapes.push_back(rank < 0 ? PartialShape() : Shape(sizes.begin(), sizes.end()));
    rest = rest.subspan(1 + sizes.size());
  }
  return shapes;
}

} // namespace headrace::host
