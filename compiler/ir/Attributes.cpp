// The dialect's enum attributes, and the verifier of its discardable ones.

#include "compiler/ir/Entry.h"
#include "compiler/ir/Enums.h"
#include "compiler/ir/Meshes.h"
#include "compiler/ir/Primitives.h"
#include "compiler/ir/TableDeclarations.h"

namespace headrace::hr {

// Enums.

namespace {

/// A case of an enum, and its name.
template <typename Enum>
using Cases = SmallVector<std::pair<Enum, StringRef>>;

Cases<Function> listCases(Function) {
  Cases<Function> cases;
  for (Function function : {
           Function::Cast,
           Function::Select,
           Function::Bitcast,
#define HR_FUNCTION(Name, ...) Function::Name,
#include "runtime/evaluator/Functions.def"
       })
    cases.emplace_back(function, traitsOf(function).name);
  return cases;
}

Cases<format::Relation> listCases(format::Relation) {
  Cases<format::Relation> cases;
  for (format::Relation relation : format::EnumValuesRelation())
    cases.emplace_back(relation, format::EnumNameRelation(relation));
  return cases;
}

Cases<format::CollectiveKind> listCases(format::CollectiveKind) {
  Cases<format::CollectiveKind> cases;
  for (format::CollectiveKind kind : format::EnumValuesCollectiveKind())
    cases.emplace_back(kind, format::EnumNameCollectiveKind(kind));
  return cases;
}

Cases<PrimitiveKind> listCases(PrimitiveKind) {
  Cases<PrimitiveKind> cases;
  anyPrimitive([&]<typename Op>(Op) {
    cases.emplace_back(Op::kind, Op::getOperationName().split('.').second);
    return false;
  });
  return cases;
}

template <typename Attr>
const auto &casesOf() {
  static const auto cases = listCases(decltype(Attr().getValue())());
  return cases;
}

template <typename Attr>
Attribute parseInBrackets(AsmParser &parser) {
  Attr attribute;
  return parser.parseLess() || parseCase(parser, attribute) || parser.parseGreater() ? Attr()
                                                                                     : attribute;
}

template <typename Attr>
void printInBrackets(AsmPrinter &printer, Attr attribute) {
  printer << "<";
  printCase(printer, nullptr, attribute);
  printer << ">";
}

} // namespace

template <typename Attr>
OptionalParseResult parseOptionalCase(AsmParser &parser, Attr &attribute) {
  SMLoc start = parser.getCurrentLocation();
  std::string name;
  if (failed(parser.parseOptionalString(&name)))
    return std::nullopt;
  for (auto [value, known] : casesOf<Attr>()) {
    if (known == name) {
      attribute = Attr::get(parser.getContext(), value);
      return success();
    }
  }
  return parser.emitError(start, "names the unknown ")
         << Attr::getMnemonic() << " \"" << name << '"';
}

template <typename Attr>
void printCase(AsmPrinter &printer, Operation *, Attr attribute) {
  auto isOwn = [&](const auto &entry) { return entry.first == attribute.getValue(); };
  printer.printString(llvm::find_if(casesOf<Attr>(), isOwn)->second);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define HR_DEFINE_ENUM(Attr)                                                                       \
  template OptionalParseResult parseOptionalCase(AsmParser &, Attr &);                             \
  template void printCase(AsmPrinter &, Operation *, Attr);                                        \
  Attribute Attr::parse(AsmParser &parser, Type) { return parseInBrackets<Attr>(parser); }         \
  void Attr::print(AsmPrinter &printer) const { printInBrackets(printer, *this); }
HR_DEFINE_ENUM(FunctionAttr)
HR_DEFINE_ENUM(RelationAttr)
HR_DEFINE_ENUM(CollectiveKindAttr)
HR_DEFINE_ENUM(PrimitiveKindAttr)
#undef HR_DEFINE_ENUM
// NOLINTEND(bugprone-macro-parentheses)

// Discardable attributes.

namespace {

struct AttributeRule {
  bool (*isOfKind)(Attribute);
  bool (*isInPlace)(Operation *);
};

/// From the class that TableGen makes for one of the dialect's `discardableAttrs`.
template <typename Helper>
std::pair<StringRef, AttributeRule> declared(bool (*isInPlace)(Operation *)) {
  using Kind = decltype(std::declval<Helper>().getAttr(nullptr));
  return {Helper::getNameStr(), {[](Attribute value) { return isa<Kind>(value); }, isInPlace}};
}

template <typename... Ops>
bool isOneOf(Operation *op) {
  return isa<Ops...>(op);
}

/// The lowering to LLVM copies an op's attributes to what replaces it.
template <typename... Ops>
bool isOrWas(Operation *op) {
  return isa<Ops...>(op) || isa_and_present<LLVM::LLVMDialect>(op->getDialect());
}

bool isInFunction(Operation *op) { return op->getParentOfType<FunctionOpInterface>() != nullptr; }

bool isOfFrontEnd(Operation *op) {
  return isInFunction(op) && !isa_and_present<HrDialect>(op->getDialect());
}

bool accessesVariable(Operation *op) {
  return isa<ReadVariableOp, WriteVariableOp, DeviceReadOp, DeviceWriteOp>(op);
}

const llvm::StringMap<AttributeRule> &attributeRules() {
  using D = HrDialect;
  constexpr auto module = isOneOf<ModuleOp>, function = isOneOf<FunctionOpInterface>;
  static const llvm::StringMap<AttributeRule> rules = {
      declared<D::InputsAttrHelper>(module),
      declared<D::MeshesAttrHelper>(module),
      declared<D::LinkAttrHelper>(module),
      declared<D::TypicalShapesAttrHelper>(module),
      declared<D::AnyRankAttrHelper>(module),
      declared<D::CpuAttrHelper>(module),
      declared<D::IsaAttrHelper>(module),
      declared<D::EmittedIsaAttrHelper>(module),
      declared<D::L2BytesAttrHelper>(module),
      declared<D::VariantAttrHelper>(module),
      declared<D::CodeAttrHelper>(module),

      declared<D::SpeculatedAttrHelper>(function),
      declared<D::VaryingRanksAttrHelper>(function),
      declared<D::IndependentRowsAttrHelper>(function),
      declared<D::RowsReasonAttrHelper>(function),
      declared<D::LeftToHostAttrHelper>(function),
      declared<D::TablesAttrHelper>(function),
      declared<D::NodeLayoutsAttrHelper>(function),
      declared<D::WeightLayoutsAttrHelper>(function),
      declared<D::InputLayoutsAttrHelper>(function),
      declared<D::OutputLayoutsAttrHelper>(function),
      declared<D::PlannedAttrHelper>(function),
      declared<D::KernelAttrHelper>(function),
      declared<D::ScheduleAttrHelper>(function),
      declared<D::IndependentAttrHelper>(function),
      declared<D::CoarseAttrHelper>(function),

      declared<D::VariableAttrHelper>(isOfFrontEnd),
      declared<D::SavedTypeAttrHelper>(isOfFrontEnd),
      declared<D::StartsEmptyAttrHelper>(isOfFrontEnd),
      declared<D::MutableAttrHelper>(isOfFrontEnd),
      declared<D::SiteAttrHelper>(isOfFrontEnd),
      declared<D::ReplicasAttrHelper>(isOfFrontEnd),

      declared<D::FrozenAttrHelper>(isOneOf<PrimitiveOp>),
      declared<D::SmallPairsAttrHelper>(isOneOf<ContractOp, ConvolveOp>),
      declared<D::HostReasonAttrHelper>(isInFunction),
      declared<D::ResizesAttrHelper>(accessesVariable),
      declared<D::ClusterAttrHelper>(isOneOf<LaunchOp>),
      declared<D::UpdatesAttrHelper>(isOneOf<LaunchOp>),

      declared<D::MeshAttrHelper>(isInFunction),
      declared<D::LayoutAttrHelper>(
          [](Operation *op) { return isa<ModuleOp>(op) || isInFunction(op); }),
      declared<D::BlockAttrHelper>(
          [](Operation *op) { return isa<WeightOp>(op) || accessesVariable(op); }),
      declared<D::SplitsAttrHelper>(isOneOf<PrimitiveOp, ConstantOp>),
      declared<D::ExactAttrHelper>(isOneOf<CollectiveOp>),
      declared<D::PartialAttrHelper>(isOneOf<CollectiveOp>),

      declared<D::TileAttrHelper>(isOneOf<linalg::LinalgOp>),
      declared<D::FusableAttrHelper>(isOrWas<arith::MulFOp>),
      declared<D::BelowOneAttrHelper>(isOrWas<math::ExpOp>),
      declared<D::LosesNanAttrHelper>(isOrWas<arith::MaximumFOp, vector::MultiDimReductionOp>),
  };
  return rules;
}

bool isLayout(Attribute value) {
  auto numbers = dyn_cast<DenseI32ArrayAttr>(value);
  return numbers && !numbers.empty();
}

/// For the attributes whose readers take more for granted than the outermost kind.
bool hasRightContents(Operation *op, NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  if (attribute.getName() == meshesAttr)
    return llvm::all_of(cast<ArrayAttr>(value), llvm::IsaPred<StringAttr>);
  if (attribute.getName() == varyingRanksAttr) {
    ArrayRef<int64_t> outputs = cast<DenseI64ArrayAttr>(value);
    int64_t count = cast<FunctionOpInterface>(op).getNumResults() - std::ssize(outputs);
    return llvm::all_of(outputs, [&](int64_t output) { return 0 <= output && output < count; });
  }
  if (attribute.getName() == tablesAttr)
    return llvm::all_of(cast<DictionaryAttr>(value),
                        [](NamedAttribute entry) { return isa<TableAttr>(entry.getValue()); });
  if (attribute.getName() != layoutAttr)
    return true;
  if (auto byVariable = dyn_cast<DictionaryAttr>(value))
    return isa<ModuleOp>(op) && llvm::all_of(byVariable, [](NamedAttribute entry) {
             return isLayout(entry.getValue());
           });
  auto byResult = dyn_cast<ArrayAttr>(value);
  return byResult && !isa<ModuleOp>(op) && llvm::all_of(byResult, isLayout);
}

} // namespace

LogicalResult HrDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringAttr name = attribute.getName();
  auto rule = attributeRules().find(name.getValue());
  if (rule == attributeRules().end())
    return op->emitOpError("has the unknown attribute ") << name;
  if (!rule->second.isInPlace(op))
    return op->emitOpError("cannot have the attribute ") << name;
  if (!rule->second.isOfKind(attribute.getValue()) || !hasRightContents(op, attribute))
    return op->emitOpError("has the wrong kind of value for ") << name;
  return success();
}

LogicalResult HrDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                                  NamedAttribute attribute) {
  if (attribute.getName() != layoutAttr)
    return op->emitOpError("cannot have the attribute ")
           << attribute.getName() << " on an argument";
  if (!isLayout(attribute.getValue()))
    return op->emitOpError("has the wrong kind of value for ") << attribute.getName();
  return success();
}

LogicalResult HrDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                                     NamedAttribute attribute) {
  return op->emitOpError("cannot have the attribute ") << attribute.getName() << " on a result";
}

} // namespace headrace::hr
