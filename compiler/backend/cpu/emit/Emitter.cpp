#include "compiler/backend/cpu/emit/Emitter.h"

#include "compiler/backend/cpu/Nest.h"
#include "compiler/ir/DeviceSteps.h"
#include "compiler/ir/Entry.h"
#include "compiler/ir/TableDeclarations.h"
#include "compiler/ir/builder/Host.h"
#include "runtime/executor/KernelLibrary.h"

namespace headrace {
namespace {

using format::Storage;

Size bytesIn(ValueRange views) {
  Size bytes;
  for (Value view : views)
    if (isa<MemRefType>(view.getType()))
      bytes += productOf(shapeOf(view)) * static_cast<int64_t>(sizeOf(dtypeOf(view)));
  return bytes;
}

bool isAtTop(Operation *op) { return isa<func::FuncOp>(op->getParentOp()); }

/// Why `op` runs on the host, unless all that it does is report a failure.
std::string reasonOf(Operation *op, StringRef reason) {
  auto branch = op->getParentOfType<hr::BranchOp>();
  return branch && branch.getAssertion() ? "" : reason.str();
}

/// The last results, which are no outputs but only say the ranks of some.
OperandRange ranksIn(func::FuncOp function) {
  return function.front().back().getOperands().take_back(outputsOfVaryingRank(function).size());
}

Storage storageOf(memref::AllocOp op) {
  if (llvm::any_of(allUsersOf(op), llvm::IsaPred<func::ReturnOp>) &&
      !llvm::is_contained(ranksIn(op->getParentOfType<func::FuncOp>()), op.getResult()))
    return Storage::Output;
  // In a region that never runs, a size may have any value.
  Size elements = productOf(shapeOf(op));
  bool isKnownOnEntry = isAtTop(op) ? !isDataDependent(elements) : elements.number().has_value();
  return isKnownOnEntry && dtypeOf(op.getType()) != DType::String && !isShared(op) ? Storage::Arena
                                                                                   : Storage::Pool;
}

} // namespace

void Emitter::emitBlock(Block &block) {
  for (Operation &op : block)
    TypeSwitch<Operation *>(&op)
        .Case<hr::ConstantOp, hr::WeightOp, hr::PrimitiveOp>(
            [&](auto known) { constants.add(known); })
        .Case<hr::CheckOp, hr::LaunchOp, hr::EvaluateOp, hr::HostOp, hr::ReadSizesOp,
              memref::AllocOp, memref::CopyOp, memref::DeallocOp, hr::CloneOp, hr::BranchOp,
              hr::LoopOp, hr::CollectiveOp, hr::AwaitOp, hr::ReadVariableOp, hr::WriteVariableOp,
              func::ReturnOp>([&](auto step) { emit(step); })
        .Case<hr::DeviceSendOp, hr::DeviceFetchOp, hr::DeviceReadOp, hr::DeviceWriteOp,
              hr::DeviceExecuteOp, hr::DeviceFreeOp>([&](auto step) { emit(step); });
}

format::InstructionT &Emitter::addEmpty(Operation *op) {
  format::InstructionT instruction{.flops = size(0), .bytes = size(0), .steps = size.takePending()};
  auto fused = dyn_cast<FusedLoc>(op->getLoc());
  for (Location location :
       fused ? SmallVector<Location>(fused.getLocations()) : SmallVector<Location>{op->getLoc()})
    instruction.nodes.push_back(nodeOf(location).str());
  if (auto cluster = op->getAttrOfType<IntegerAttr>(hr::clusterAttr))
    instruction.cluster = static_cast<int32_t>(cluster.getInt());
  if (auto mesh = op->getAttrOfType<IntegerAttr>(hr::meshAttr))
    instruction.mesh = static_cast<int32_t>(mesh.getInt());
  fallsThrough = true;
  return *variant.instructions[append(variant.instructions, std::move(instruction))];
}

int32_t Emitter::estimate(const Size &figure) { return size(isDataDependent(figure) ? 0 : figure); }

format::BufferT Emitter::describeBuffer(Value root) {
  format::BufferT buffer{.storage = isOnDevice(root) ? Storage::Device : Storage::Pool,
                         .dtype = static_cast<uint8_t>(dtypeOf(contentsTypeOf(root))),
                         .first = now()};
  bool isMade = isa_and_present<memref::AllocOp, hr::CloneOp>(root.getDefiningOp());
  buffer.elements = size(isMade ? productOf(shapeOf(root)) : 0);
  if (auto allocation = root.getDefiningOp<memref::AllocOp>()) {
    buffer.storage = storageOf(allocation);
  } else if (auto constant = root.getDefiningOp<hr::LoadConstantOp>()) {
    buffer.storage = Storage::Constant;
    buffer.index = constants.indexOf(constant.getValue());
  } else if (auto argument = dyn_cast<BlockArgument>(root);
             argument && isa<func::FuncOp>(argument.getOwner()->getParentOp())) {
    buffer.storage = Storage::Input;
    buffer.index = static_cast<int32_t>(argument.getArgNumber());
  }
  return buffer;
}

int32_t Emitter::use(Value view) {
  Value root = rootOf(view);
  auto [place, isNew] = buffers.try_emplace(root);
  if (isNew) {
    format::BufferT buffer = describeBuffer(root);
    place->second = static_cast<int32_t>(variant.buffers.size());
    if (buffer.storage == Storage::Constant)
      place->second = bufferOfConstant.try_emplace(buffer.index, place->second).first->second;
    if (place->second == std::ssize(variant.buffers))
      append(variant.buffers, buffer);
  }
  variant.buffers[place->second]->last = now();
  return place->second;
}

std::unique_ptr<format::ViewT> Emitter::viewOf(Value view) {
  ArrayRef<int64_t> numbers = contentsTypeOf(view).getShape();
  Sizes shape = isOnDevice(view) ? Sizes(numbers.begin(), numbers.end()) : shapeOf(view);
  return std::make_unique<format::ViewT>(
      format::ViewT{.buffer = use(view), .shape = size.all(shape)});
}

void Emitter::release(Operation *op, Value root) {
  int32_t number = use(root);
  format::BufferT &buffer = *variant.buffers[number];
  buffer.last = now() - 1;
  if (buffer.storage == Storage::Pool || buffer.storage == Storage::Device)
    (fallsThrough ? *variant.instructions.back() : assign(op, {}, {})).releases.push_back(number);
}

void Emitter::emit(hr::CheckOp op) {
  Size a = Size::of(op.getLhs()), b = Size::of(op.getRhs());
  format::CheckT check{.relation = op.getRelation(),
                       .a = size(a),
                       .b = size(b),
                       .guard = op.getGuard(),
                       .node = nodeOf(op.getLoc()).str(),
                       .shown = size.all(sizesOf(op.getShown()))};
  (op.getGuard() ? check.unhandled : check.message) = op.getMessage().str();
  if (llvm::none_of(sizesOf(op->getOperands()), isDataDependent) && (isAtTop(op) || op.getGuard()))
    append(variant.checks, std::move(check));
  else
    add(op, std::move(check));
}

int32_t Emitter::kernelNumber(func::FuncOp kernel) {
  auto [place, isNew] = kernels.try_emplace(kernel);
  if (isNew)
    place->second = append(variant.kernels,
                           {.symbol = kernel.getSymName().str(),
                            .kind = kernel->getAttrOfType<StringAttr>(kernelKindAttr).str(),
                            .schedule = kernel->getAttrOfType<StringAttr>(scheduleAttr).str()});
  return place->second;
}

void Emitter::emit(hr::LaunchOp op) {
  auto kernel = symbols.lookup<func::FuncOp>(op.getKernel());
  Size scratch;
  for (hr::ScratchOp need : kernel.getOps<hr::ScratchOp>())
    scratch = Size::of(need.getBytes()).substitute([&](const Size::Symbol &symbol) {
      return Size::of(op->getOperand(cast<BlockArgument>(symbol.value).getArgNumber()));
    });
  if (!op.getFailures().empty())
    scratch = max(scratch, sizeof(FailureValues));
  bool isShared = !kernel.getOps<hr::TaskOp>().empty();
  format::LaunchT launch{.kernel = kernelNumber(kernel),
                         .sizes = size.all(sizesOf(op.getSizes())),
                         .bytes_written = size(bytesIn(op.getOutputs())),
                         .scratch = size(scratch),
                         .cycles = size(isShared ? Size::of(op.getCycles()) : 0),
                         .coarse = kernel->hasAttr(coarseAttr)};
  for (Value view : llvm::concat<Value>(op.getInputs(), op.getOutputs()))
    launch.buffers.push_back(use(view));
  for (StringRef message : op.getFailures().getAsValueRange<StringAttr>())
    launch.failures.push_back(message.str());
  format::InstructionT &instruction = add(op, std::move(launch));
  instruction.flops = estimate(Size::of(op.getFlops()));
  instruction.bytes = estimate(Size::of(op.getBytes()));
}

void Emitter::emit(hr::EvaluateOp op) {
  Primitive primitive{op.getKind(), op.getFunction()};
  for (auto integers : op.getIntegers().getAsRange<DenseI64ArrayAttr>())
    primitive.attributes.push_back(integers.asArrayRef().vec());
  format::EvaluateT action;
  action.primitive = toFormat(primitive);
  action.parameters = size.all(sizesOf(op.getParameters()));
  action.result = viewOf(op.getOutput());
  action.op = originOf(op.getLoc());
  action.reason = reasonOf(op, op.getReason());
  for (Value input : op.getInputs())
    action.operands.push_back(viewOf(input));
  add(op, std::move(action)).bytes = estimate(bytesIn(op->getOperands()));
}

void Emitter::emit(hr::HostOp op) {
  auto reason = op->getAttrOfType<StringAttr>(hr::hostReasonAttr);
  format::HostT action;
  action.kernel = op.getKernel();
  action.attributes = toFormat(op.getSettings());
  action.op = originOf(op.getLoc());
  action.reason = reasonOf(op, reason ? reason.strref() : "it has no lowering");
  for (Value input : op.getInputs())
    action.operands.push_back(viewOf(input));
  for (Value result : op.getResults())
    action.results.push_back(viewOf(result));
  variant.writes_tables |= op.getWrites() && !action.reason.empty();
  add(op, std::move(action));
  shareSizes(op);
}

void Emitter::emit(hr::ReadSizesOp op) {
  add(op, format::ReadSizesT{.buffer = use(op.getSource()),
                             .registers = size.all(sizesOf(op.getParts()))});
  shareSizes(op);
}

void Emitter::emit(memref::AllocOp op) {
  int32_t number = use(op);
  Storage storage = variant.buffers[number]->storage;
  if (storage == Storage::Pool || isDataDependent(productOf(shapeOf(op))))
    add(op, format::AllocateT{.buffer = number});
}

void Emitter::emit(memref::CopyOp op) {
  add(op, format::CopyT{.source = use(op.getSource()), .target = use(op.getTarget())}).bytes =
      estimate(bytesIn(op->getOperands()));
}

void Emitter::emit(hr::CloneOp op) {
  StringAttr variable = op.getVariableAttr();
  add(op,
      format::AllocateT{.buffer = use(op),
                        .source = use(op.getSource()),
                        .kept = op.getDiscard() ? -1 : size(productOf(shapeOf(op.getSource()))),
                        .reuse = op.getReuse(),
                        .variable = variable ? variableNumber(op, variable, op.getType()) : -1});
}

void Emitter::emit(func::ReturnOp op) {
  bool isAnyLate = false;
  OperandRange ranks = ranksIn(op.getParentOp());
  for (Value result : op.getOperands().drop_back(ranks.size())) {
    variant.buffers[use(result)]->index = static_cast<int32_t>(variant.outputs.size());
    variant.outputs.push_back(viewOf(result));
    isAnyLate |= llvm::any_of(shapeOf(result), isDataDependent);
  }
  for (auto [output, empty] : llvm::zip(outputsOfVaryingRank(op.getParentOp()), ranks)) {
    variant.outputs[output]->rank = size(shapeOf(empty).front());
    isAnyLate |= isDataDependent(shapeOf(empty).front());
  }
  // An instruction that does nothing but compute the outputs' sizes.
  if (isAnyLate)
    assign(op, {}, {});
}

void emitVariant(func::FuncOp function, format::VariantT &variant) {
  Emitter emitter(function, variant);
  emitter.emitBlock(function.front());
  emitter.emitLeftToHost(function);
  emitLayouts(function, variant);
  for (const TableSpec &table : tablesOf(function))
    variant.tables.push_back(toFormat(table));
}

} // namespace headrace
