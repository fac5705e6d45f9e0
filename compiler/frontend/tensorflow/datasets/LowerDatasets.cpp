#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/datasets/Iterator.h"
#include "compiler/frontend/tensorflow/flatten/TrimRegions.h"
#include "compiler/frontend/tensorflow/split/Flow.h"

namespace headrace {

#define GEN_PASS_DEF_LOWERDATASETS
#include "TensorFlowPasses.h.inc"

namespace {

bool usesDataset(Operation *op) {
  return llvm::is_contained({"ReduceDataset", "DatasetToSingleElement", "MakeIterator"},
                            tf::nameOf(op));
}

bool takesNext(Operation *op) {
  return llvm::is_contained({"IteratorGetNext", "IteratorGetNextAsOptional"}, tf::nameOf(op));
}

void replaceNode(NodeWriter &writer, ValueRange results) {
  writer.expect(results,
                llvm::map_to_vector(writer.node->getResults(), [](Value x) { return dtypeOf(x); }),
                "its result");
  writer.node->replaceAllUsesWith(results);
}

void lowerReduction(NodeWriter &writer, Iterator &iterator) {
  OperandRange operands = writer.node->getOperands().drop_front();
  OperandRange initial = operands.take_front(writer.node->getNumResults());
  Local state = writer.local(initial);
  writer.loop([&](Local &again) {
    again.set(iterator.tryPull([&](ValueRange element) {
      Components next =
          writer.call("f", {state.get(), element, operands.drop_front(initial.size())});
      writer.expect(next, writer.componentTypes(), "its new state");
      state.set(next);
    }));
  });
  replaceNode(writer, state.get());
}

void lowerSingleElement(NodeWriter &writer, Iterator &iterator) {
  Local only = writer.local(), found = writer.local(writer.flag(false));
  writer.loop([&](Local &again) {
    again.set(iterator.tryPull([&](ValueRange element) {
      writer.require(writer.test("LogicalNot", found.one()),
                     "the dataset has more than one element");
      only.set(element);
      found.set(writer.flag(true));
    }));
  });
  writer.require(found.one(), "the dataset is empty");
  replaceNode(writer, only.get());
}

void lowerNext(NodeWriter &writer, Iterator &iterator) {
  Local result = writer.local();
  if (tf::nameOf(writer.node) == "IteratorGetNext") {
    writer.require(iterator.tryPull([&](ValueRange element) { result.set(element); }),
                   "the iterator is at the end of its sequence");
  } else {
    result.set(writer.create("OptionalNone", {}, DType::Variant));
    iterator.pull([&](ValueRange element) {
      result.set(writer.create("OptionalFromValue", element, DType::Variant));
    });
  }
  replaceNode(writer, result.get());
}

/// The ops that take elements from the iterator that `make` starts, until another starts it anew.
SmallVector<Operation *> readersAfter(Operation *make) {
  Value handle = skipIdentities(make->getOperand(1));
  SmallVector<Operation *> readers;
  for (Operation *next = make->getNextNode(); next; next = next->getNextNode()) {
    SmallVector<Operation *> ops = collect(next);
    ops.push_back(next);
    for (Operation *op : ops) {
      bool restarts = tf::nameOf(op) == "MakeIterator";
      if ((!restarts && !takesNext(op)) || op->getNumOperands() == 0 ||
          skipIdentities(op->getOperands().back()) != handle)
        continue;
      // If a branch or a loop starts it anew, which dataset its readers see depends on data.
      if (restarts) {
        llvm::erase_if(readers, [&](Operation *reader) { return next->isAncestor(reader); });
        return readers;
      }
      readers.push_back(op);
    }
  }
  return readers;
}

struct LowerDatasets : HeadracePass<impl::LowerDatasetsBase<LowerDatasets>> {
  void transform() override {
    SymbolTable symbols(getOperation());
    Inliner inliner(symbols, Inliner::ControlFlow::FormRegions);
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      if (!function.isPublic())
        continue;
      // The functions that one round inlines may have datasets of their own.
      for (size_t round = 0; llvm::any_of(collect(function), usesDataset); ++round) {
        enforceLimit(hr::limitsOf(&getContext()), &Limits::nesting, round,
                     "datasets nest deeper than");
        lowerAll(function, symbols, inliner);
        trimRegions(function);
        updateType(function);
      }
      refuseLeftovers(function);
    }
  }

  static void lowerAll(func::FuncOp function, SymbolTable &symbols, Inliner &inliner) {
    SmallVector<Operation *> done = llvm::filter_to_vector(collect(function), usesDataset);
    for (Operation *user : SmallVector(done)) {
      Draft draft(user, symbols, inliner);
      NodeWriter writer(draft, user);
      if (!findOp(tf::nameOf(user))->acceptsOperands(user->getNumOperands()))
        writer.refuse(Fault::Model, "it cannot take {} inputs", user->getNumOperands());
      std::unique_ptr<Iterator> iterator = Iterator::over(user->getOperand(0), writer);
      iterator->start(user->getOperand(0));
      if (tf::nameOf(user) == "ReduceDataset") {
        lowerReduction(writer, *iterator);
      } else if (tf::nameOf(user) == "DatasetToSingleElement") {
        lowerSingleElement(writer, *iterator);
      } else {
        for (Operation *reader : readersAfter(user)) {
          draft.builder.setInsertionPoint(reader);
          NodeWriter readersWriter(draft, reader);
          lowerNext(readersWriter, *iterator);
          done.push_back(reader);
        }
      }
    }
    for (Operation *op : done)
      op->erase();
  }

  static void refuseLeftovers(func::FuncOp function) {
    SmallVector<Operation *> ops = collect(function);
    for (Operation *op : llvm::reverse(ops)) {
      atNode(op, [&] {
        if (takesNext(op))
          fail(Fault::Unsupported,
               "its iterator is not started in this call, or not on every path");
        if (datasetKindOf(op) || tf::nameOf(op).contains("Iterator"))
          fail(Fault::Unsupported, "a dataset or an iterator must be used up in the call that "
                                   "makes it, and cannot be a result or an element");
      });
    }
  }
};

} // namespace
} // namespace headrace
