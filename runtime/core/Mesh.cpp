#include "runtime/core/Mesh.h"

#include "runtime/core/Error.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

namespace headrace {
namespace {

constexpr int64_t mostDevices = 1 << 20;

/// No pieces for an empty text.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; !text.empty() && start <= text.size(); start += pieces.back().size() + 1)
    pieces.push_back(text.substr(start, text.find(separator, start) - start));
  return pieces;
}

int64_t parseNumber(std::string_view text, int64_t least, const char *role) {
  int64_t number = 0;
  const char *last = std::to_address(text.end());
  auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number);
  if (error != std::errc() || end != last || number < least || number > mostDevices)
    fail(Fault::Input, "{} is '{}'; expected a number from {} to {}", role, text, least,
         mostDevices);
  return number;
}

Mesh parseMesh(std::string_view text) {
  std::vector<std::string_view> fields = split(text, '|');
  if (fields.size() < 2)
    fields = {"", text};
  Mesh mesh{std::string(fields[0])};
  int64_t count = 1;
  for (std::string_view item : split(fields[1], ',')) {
    std::vector<std::string_view> sides = split(item, '=');
    if (sides.size() != 2 || sides[0].empty())
      fail(Fault::Input, "'{}' is not an axis; expected one such as batch=2", item);
    if (sides[0] == "unsharded" || sides[0] == "any" || sides[0] == "match" ||
        std::ranges::count(mesh.axes, sides[0], &Mesh::Axis::name))
      fail(Fault::Input, "the name '{}' is taken", sides[0]);
    mesh.axes.push_back({std::string(sides[0]), parseNumber(sides[1], 1, "an axis's size")});
    count *= mesh.axes.back().size;
    if (count > mostDevices)
      fail(Fault::Input, "it has more than {} devices", mostDevices);
  }
  if (mesh.axes.empty())
    fail(Fault::Input, "it has no axis; expected one such as batch=2");

  if (fields.size() < 3 || fields[2].starts_with('*')) {
    mesh.devices.resize(count);
    std::iota(mesh.devices.begin(), mesh.devices.end(), 0);
    return mesh;
  }
  for (std::string_view item : split(fields[2], ','))
    mesh.devices.push_back(parseNumber(item, 0, "a device"));
  if (std::ssize(mesh.devices) != count ||
      std::ssize(std::set(mesh.devices.begin(), mesh.devices.end())) != count)
    fail(Fault::Input, "its axes need {} different devices", count);
  return mesh;
}

int64_t strideOf(const Mesh &mesh, int32_t axis) {
  int64_t stride = 1;
  for (const Mesh::Axis &later : std::span(mesh.axes).subspan(axis + 1))
    stride *= later.size;
  return stride;
}

int64_t positionOf(const Mesh &mesh, int64_t device) {
  return std::ranges::find(mesh.devices, device) - mesh.devices.begin();
}

} // namespace

Mesh Mesh::parse(std::string_view text) {
  return withContext([&] { return parseMesh(text); }, "the mesh '{}'", text);
}

std::string Mesh::toString() const {
  std::vector<std::string> items;
  items.reserve(axes.size());
  for (const Axis &axis : axes)
    items.push_back(fmt::format("{}={}", axis.name, axis.size));
  return fmt::format("{}|{}|{}", name, fmt::join(items, ","), fmt::join(devices, ","));
}

int32_t Mesh::axisNamed(std::string_view axis) const {
  auto found = std::ranges::find(axes, axis, &Axis::name);
  if (found != axes.end())
    return static_cast<int32_t>(found - axes.begin());
  if (std::vector<std::string_view> names = split(axis, '+'); names.size() > 1) {
    std::vector<int32_t> parts;
    parts.reserve(names.size());
    for (std::string_view part : names)
      parts.push_back(axisNamed(part));
    return join(parts);
  }
  std::string known;
  for (const Axis &other : axes)
    known += fmt::format("{}'{}' ({})", known.empty() ? "" : ", ", other.name, other.size);
  fail(Fault::Input, "the mesh has no axis '{}'; it has {}", axis, known);
}

std::string Mesh::nameOf(int32_t axis) const {
  std::string joined;
  for (int32_t part : partsOf(axis))
    joined += (joined.empty() ? "" : "+") + axes[part].name;
  return joined;
}

int64_t Mesh::sizeAlong(int32_t axis) const {
  if (axis < std::ssize(axes))
    return axes[axis].size;
  int64_t size = 1;
  for (int32_t part : partsOf(axis))
    size *= axes[part].size;
  return size;
}

// With n plain axes, the parts are the digits of the axis's number plus one, in a base n whose
// digits run from 1 to n. That numbers every list once, and leaves a plain axis its own number.

std::vector<int32_t> Mesh::partsOf(int32_t axis) const {
  auto base = static_cast<int32_t>(axes.size());
  std::vector<int32_t> parts;
  for (; axis >= 0 && parts.size() < axes.size(); axis = axis / base - 1)
    parts.push_back(axis % base);
  return parts;
}

int32_t Mesh::join(std::span<const int32_t> parts) const {
  int64_t axis = -1;
  for (size_t index = parts.size(); index-- > 0;) {
    if (std::ranges::count(parts, parts[index]) > 1)
      fail(Fault::Input, "the axis '{}' can shard a dimension only once", axes[parts[index]].name);
    axis = (axis + 1) * std::ssize(axes) + parts[index];
    if (axis >= mostAxes)
      fail(Fault::Unsupported, "{} axes are too many for one dimension", parts.size());
  }
  return static_cast<int32_t>(axis);
}

bool Mesh::contains(int64_t device) const {
  return positionOf(*this, device) < std::ssize(devices);
}

int64_t Mesh::coordinateOf(int64_t device, int32_t axis) const {
  int64_t position = positionOf(*this, device), coordinate = 0;
  for (int32_t part : partsOf(axis))
    coordinate = coordinate * axes[part].size + position / strideOf(*this, part) % axes[part].size;
  return coordinate;
}

std::vector<int64_t> Mesh::groupOf(int64_t device, std::span<const int32_t> along) const {
  std::vector<int64_t> positions = {positionOf(*this, device)};
  for (int32_t joint : along) {
    for (int32_t axis : partsOf(joint)) {
      int64_t own = coordinateOf(device, axis);
      std::vector<int64_t> wider;
      for (int64_t position : positions)
        for (int64_t i = 0; i < axes[axis].size; ++i)
          wider.push_back(position + (i - own) * strideOf(*this, axis));
      positions = std::move(wider);
    }
  }
  for (int64_t &position : positions)
    position = devices[position];
  return positions;
}

int64_t deviceCountOf(std::span<const Mesh> meshes) {
  int64_t count = 1;
  for (const Mesh &mesh : meshes)
    count = std::max(count, std::ranges::max(mesh.devices) + 1);
  return count;
}

Layout Layout::parse(std::string_view text, std::span<const Mesh> meshes, int32_t mesh) {
  Layout layout{mesh};
  std::set<int32_t> used;
  for (std::string_view item : split(text, ',')) {
    int32_t axis = item == "unsharded"                ? unsharded
                   : item == "any" || item == "match" ? any
                                                      : meshes[mesh].axisNamed(item);
    for (int32_t part : meshes[mesh].partsOf(axis))
      if (!used.insert(part).second)
        fail(Fault::Input, "the axis '{}' can shard only one dimension", meshes[mesh].nameOf(part));
    layout.axes.push_back(axis);
  }
  return layout;
}

std::string Layout::toString(std::span<const Mesh> meshes) const {
  std::vector<std::string> items;
  items.reserve(axes.size());
  for (int32_t axis : axes)
    items.push_back(axis >= 0 ? meshes[mesh].nameOf(axis) : axis == any ? "any" : "unsharded");
  return fmt::format("{}", fmt::join(items, ","));
}

bool Layout::isSharded() const {
  return std::ranges::any_of(axes, [](int32_t axis) { return axis >= 0; });
}

Shape Layout::blockShape(const Shape &whole, const Mesh &on) const {
  Shape shape = whole;
  for (size_t dim = 0; dim < axes.size(); ++dim)
    if (axes[dim] >= 0)
      shape[dim] = (shape[dim] + on.sizeAlong(axes[dim]) - 1) / on.sizeAlong(axes[dim]);
  return shape;
}

} // namespace headrace
