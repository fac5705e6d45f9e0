#include "runtime/program/ProgramMigration.h"

#include "runtime/core/Error.h"
#include "runtime/core/Text.h"
#include "runtime/host/NumberText.h"

#include <algorithm>

namespace headrace {
namespace {

/// A handle was text such as "static string int64 [] words", and it stays that table's handle.
/// Gives null for any other text.
std::unique_ptr<format::TableSpecT> specInHandle(std::string_view handle) {
  std::string_view rest = handle, kind = takeUntil(rest, ' ');
  if (kind != "mutable" && kind != "static")
    return nullptr;
  std::optional<DType> keyType = dtypeNamed(takeUntil(rest, ' '));
  std::optional<DType> valueType = dtypeNamed(takeUntil(rest, ' '));
  if (!keyType || !valueType)
    return nullptr;
  Shape valueShape;
  takeUntil(rest, '[');
  for (std::string_view sizes = takeUntil(rest, ']'); !sizes.empty();)
    valueShape.push_back(host::parseNumber<int64_t>(takeUntil(sizes, ',')).value_or(0));
  takeUntil(rest, ' ');
  return toFormat(TableSpec{std::string(handle), std::string(rest), kind == "mutable", *keyType,
                            *valueType, valueShape});
}

/// Every handle that a variant can use is among its constants.
void declareTables(format::VariantT &variant) {
  if (!variant.tables.empty())
    return;
  for (const auto &constant : variant.constants)
    if (const format::LiteralT *literal = constant->contents.AsLiteral())
      for (const std::string &text : literal->strings)
        if (std::unique_ptr<format::TableSpecT> spec = specInHandle(text))
          variant.tables.push_back(std::move(spec));
}

/// A collective's range was three numbers, and is now three registers.
void putRangesInRegisters(format::VariantT &variant) {
  using enum format::CollectiveKind;
  for (const auto &instruction : variant.instructions) {
    format::CollectiveT *collective = instruction->action.AsCollective();
    if (!collective || !collective->range.empty() || collective->kind == AllReduce ||
        collective->kind > Halo)
      continue;
    for (int64_t number : {collective->size, collective->step, collective->offset}) {
      collective->range.push_back(static_cast<int32_t>(variant.sizes.size()));
      variant.sizes.emplace_back(format::SizeOp::Number, number, 0);
    }
  }
}

/// Turns the host ops "device.Send", "device.Execute" and so on into the device's instructions.
class DeviceMigration {
public:
  explicit DeviceMigration(format::VariantT &variant) : variant(variant) {}

  void run() {
    // These only spoke to reports. They come last, so no jump changes its target.
    std::erase_if(variant.instructions, [&](const auto &instruction) {
      const format::HostT *op = instruction->action.AsHost();
      if (!op || op->kernel != "device.Leave")
        return false;
      variant.left_to_host.push_back(std::make_unique<format::HostNodeT>(format::HostNodeT{
          .node = itemOf(instruction->nodes, 0), .op = op->op, .reason = op->reason}));
      return true;
    });
    std::vector<format::ActionUnion *> steps;
    for (const auto &instruction : variant.instructions) {
      if (const format::HostT *op = instruction->action.AsHost();
          op && op->kernel.starts_with("device.")) {
        steps.push_back(&instruction->action);
        for (const std::string &name : attributeOf(*op, "variables").texts)
          ++accesses[name];
      }
    }
    for (format::ActionUnion *action : steps)
      migrate(std::move(*action->AsHost()), *action);
  }

private:
  template <typename List>
  static auto itemOf(List &list, size_t index) -> decltype(list[index]) {
    if (index >= list.size())
      fail(Fault::Model, "a device step is malformed");
    return list[index];
  }

  static const format::AttributeT &attributeOf(const format::HostT &op, std::string_view name) {
    static const format::AttributeT none;
    for (const auto &attribute : op.attributes)
      if (attribute->name == name)
        return *attribute;
    return none;
  }

  static int32_t integerOf(const format::HostT &op, std::string_view name, size_t index = 0) {
    return static_cast<int32_t>(itemOf(attributeOf(op, name).integers, index));
  }

  int32_t variableOf(const format::HostT &op, size_t index = 0) const {
    const std::string &name = itemOf(attributeOf(op, "variables").texts, index);
    auto found =
        std::ranges::find_if(variant.variables, [&](auto &use) { return use->name == name; });
    return static_cast<int32_t>(found - variant.variables.begin());
  }

  void migrate(format::HostT op, format::ActionUnion &action) {
    variant.plugin = itemOf(attributeOf(op, "plugin").texts, 0);
    if (op.kernel != "device.Fetch")
      for (const auto &result : op.results)
        itemOf(variant.buffers, result->buffer)->storage = format::Storage::Device;

    if (op.kernel == "device.Send") {
      format::DeviceSendT send;
      send.source = std::move(itemOf(op.operands, 0));
      send.result = std::move(itemOf(op.results, 0));
      action.Set(std::move(send));
    } else if (op.kernel == "device.Fetch") {
      format::DeviceFetchT fetch;
      fetch.source = std::move(itemOf(op.operands, 0));
      fetch.result = std::move(itemOf(op.results, 0));
      fetch.on_failure = !attributeOf(op, "on_failure").integers.empty();
      action.Set(std::move(fetch));
    } else if (op.kernel == "device.Read") {
      format::DeviceReadT read;
      read.variable = variableOf(op);
      read.result = std::move(itemOf(op.results, 0));
      action.Set(std::move(read));
    } else if (op.kernel == "device.Write") {
      format::DeviceWriteT write;
      write.variable = variableOf(op);
      write.value = std::move(itemOf(op.operands, 0));
      action.Set(std::move(write));
    } else {
      action.Set(executionOf(op));
    }
  }

  format::DeviceExecuteT executionOf(format::HostT &op) const {
    format::DeviceExecuteT execute;
    execute.stablehlo = itemOf(attributeOf(op, "module").texts, 0);
    execute.operands = std::move(op.operands);
    execute.results = std::move(op.results);
    execute.conditionals = integerOf(op, "conditionals");
    execute.loops = integerOf(op, "loops");
    const std::vector<std::string> &variables = attributeOf(op, "variables").texts;
    // That compiler only saw to it that the read which it donates has no later use. If that read
    // and this update are the variable's only accesses, nothing else can hold the old value.
    for (size_t index = 0; index < variables.size(); ++index)
      execute.updates.emplace_back(variableOf(op, index), integerOf(op, "old", index),
                                   integerOf(op, "new", index), accesses.at(variables[index]) == 2);
    const std::vector<std::string> &messages = attributeOf(op, "failures").texts;
    for (size_t index = 0; index < messages.size(); ++index)
      execute.failures.push_back(std::make_unique<format::DeviceFailureT>(
          format::DeviceFailureT{.fault = static_cast<uint8_t>(integerOf(op, "faults", index)),
                                 .message = messages[index]}));
    return execute;
  }

  format::VariantT &variant;
  std::map<std::string, int> accesses; ///< How many steps read or write each variable.
};

} // namespace

void migrateProgram(format::ProgramT &program) {
  for (const auto &table : program.tables)
    if (!table->spec)
      table->spec = specInHandle(table->name);
  for (const auto &signature : program.signatures) {
    for (const auto &variant : signature->variants) {
      declareTables(*variant);
      putRangesInRegisters(*variant);
      DeviceMigration(*variant).run();
    }
  }
}

} // namespace headrace
