// An iterator for each op that makes a dataset.

#include "compiler/frontend/tensorflow/datasets/Iterator.h"

namespace headrace {
namespace {

/// No call gets that far, and arithmetic on sizes has room for it.
Value asCount(NodeWriter &writer, Value count) {
  return writer.create("Minimum", {count, writer.number(int64_t{1} << 60)}, DType::Int64);
}

// Sources.

struct Slices : Iterator {
  using Iterator::Iterator;

  void reset() override {
    position.set(number(0));
    count.set(rowCountOf(operands()));
  }

  void next(Receiver receive) override {
    // It also counts past the end, which makes it a loop's counter, and so a size with no kernel.
    Value index = position.one();
    position.set(plus(index, 1));
    ifThen(test("Less", {index, count.one()}), [&] { receive(rowOf(operands(), index)); });
  }

  Local position = lasting(), count = lasting();
};

struct SingleElement : Iterator {
  using Iterator::Iterator;

  void reset() override { isLeft.set(flag(true)); }

  void next(Receiver receive) override {
    ifThen(isLeft.one(), [&] {
      isLeft.set(flag(false));
      receive(operands());
    });
  }

  Local isLeft = lasting();
};

struct Counting : Iterator {
  using Iterator::Iterator;

  void reset() override {
    Components bounds = operands();
    require(test("NotEqual", {bounds[2], number(0)}), "the step is 0");
    position.set(bounds[0]);
  }

  void next(Receiver receive) override {
    Components bounds = operands();
    Value now = position.one(), step = bounds[2], here = ordinal(now), end = ordinal(bounds[1]);
    Value isLeft = test("SelectV2", {test("Greater", {step, number(0)}), test("Less", {here, end}),
                                     test("Greater", {here, end})});
    ifThen(isLeft, [&] {
      position.set(create("AddV2", {now, step}, DType::Int64));
      receive(cast(now, componentTypes().front()));
    });
  }

  /// In the same order, but unsigned, so that it is not compared as a size. That would overflow,
  /// since `enumerate` counts up to the largest int64.
  Value ordinal(Value x) {
    Value signBit = cast(number(INT64_MIN), DType::UInt64);
    return create("BitwiseXor", {cast(x, DType::UInt64), signBit}, DType::UInt64);
  }

  Local position = lasting();
};

// One element for each of the input's.

struct Unchanged : Iterator {
  using Iterator::Iterator;

  void next(Receiver receive) override { input().pull(receive); }
};

/// The function captures all operands but the last `Settings`.
template <size_t Settings>
struct Mapped : Iterator {
  using Iterator::Iterator;

  void next(Receiver receive) override {
    input().pull([&](ValueRange element) {
      receive(call("f", {element, ArrayRef(operands()).drop_back(Settings)}));
    });
  }
};

struct Scanned : Iterator {
  using Iterator::Iterator;

  void reset() override { state.set(ArrayRef(operands()).take_front(types("Tstate").size())); }

  void next(Receiver receive) override {
    input().pull([&](ValueRange element) {
      Components before = state.get();
      Components results =
          call("f", {before, element, ArrayRef(operands()).drop_front(before.size())});
      ArrayRef<Value> after = ArrayRef(results).take_front(before.size());
      expect(after, types("Tstate"), "its new state");
      state.set(after);
      receive(ArrayRef(results).drop_front(after.size()));
    });
  }

  Local state = lasting();
};

// Some of the input's elements.

struct Selective : Iterator {
  using Iterator::Iterator;

  Value predicateOf(ValueRange element) {
    Components verdict = call("predicate", {element, operands()});
    expect(verdict, DType::Bool, "its predicate's result");
    auto scalar = tf::ShapeAttr::get(node->getContext(), ArrayRef<int64_t>(), /*ranked=*/true);
    return create("EnsureShape", verdict, DType::Bool, {{"shape", scalar}});
  }

  /// Pulls until `isWanted` holds for an element.
  void pullFirst(function_ref<Value(ValueRange)> isWanted, Receiver receive) {
    loop([&](Local &again) {
      input().pull([&](ValueRange element) {
        ifThen(isWanted(element), [&] { receive(element); }, [&] { again.set(flag(true)); });
      });
    });
  }
};

struct Filtered : Selective {
  using Selective::Selective;

  void next(Receiver receive) override {
    pullFirst([&](ValueRange element) { return predicateOf(element); }, receive);
  }
};

struct TakenWhile : Selective {
  using Selective::Selective;

  void reset() override { goesOn.set(flag(true)); }

  void next(Receiver receive) override {
    ifThen(goesOn.one(), [&] {
      input().pull([&](ValueRange element) {
        goesOn.set(predicateOf(element));
        ifThen(goesOn.one(), [&] { receive(element); });
      });
    });
  }

  Local goesOn = lasting();
};

/// A negative count stands for all.
struct Counted : Selective {
  using Selective::Selective;

  void reset() override { passed.set(number(0)); }

  /// Counts one more, and says whether that was within the count.
  Value isWithinCount() {
    Value index = passed.one(), count = asCount(*this, operands().front());
    passed.set(plus(index, 1));
    return test("LogicalOr", {test("Less", {index, count}), test("Less", {count, number(0)})});
  }

  Local passed = lasting();
};

struct Taken : Counted {
  using Counted::Counted;

  void next(Receiver receive) override {
    ifThen(isWithinCount(), [&] { input().pull(receive); });
  }
};

struct Skipped : Counted {
  using Counted::Counted;

  void next(Receiver receive) override {
    pullFirst([&](ValueRange) { return test("LogicalNot", isWithinCount()); }, receive);
  }
};

// Several inputs, or several passes over one.

struct Zipped : Iterator {
  using Iterator::Iterator;

  void next(Receiver receive) override { pullFrom(0, {}, receive); }

  void pullFrom(size_t first, ValueRange earlier, Receiver receive) {
    if (first == inputCount())
      return receive(earlier);
    atNode(node, [&] {
      enforceLimit(hr::limitsOf(node->getContext()), &Limits::nesting, draft.depth,
                   "datasets nest deeper than");
    });
    input(first).pull([&](ValueRange element) {
      Components all = earlier;
      llvm::append_range(all, element);
      pullFrom(first + 1, all, receive);
    });
  }
};

struct Concatenated : Iterator {
  using Iterator::Iterator;

  void reset() override { isInFirst.set(flag(true)); }

  void next(Receiver receive) override {
    Local element = local(), found = local(flag(true));
    auto keep = [&](ValueRange components) { element.set(components); };
    ifThen(isInFirst.one(), [&] { isInFirst.set(input(0).tryPull(keep)); });
    ifThen(isInFirst.one(), nullptr, [&] { found.set(input(1).tryPull(keep)); });
    ifThen(found.one(), [&] { receive(element.get()); });
  }

  Local isInFirst = lasting();
};

struct Repeated : Iterator {
  using Iterator::Iterator;

  void reset() override {
    passesLeft.set(operands().front());
    passHasElements.set(flag(false));
  }

  void next(Receiver receive) override {
    loop([&](Local &again) {
      ifThen(test("NotEqual", {passesLeft.one(), number(0)}), [&] {
        ifThen(
            input().tryPull(receive), [&] { passHasElements.set(flag(true)); },
            [&] {
              // An empty dataset ends even an endless repetition.
              ifThen(
                  passHasElements.one(), [&] { passesLeft.set(plus(passesLeft.one(), -1)); },
                  [&] { passesLeft.set(number(0)); });
              passHasElements.set(flag(false));
              input().rewind();
              again.set(flag(true));
            });
      });
    });
  }

  Local passesLeft = lasting(), passHasElements = lasting();
};

/// Each of the input's elements is opened, and gives any number of its own.
struct Flattening : Iterator {
  using Iterator::Iterator;

  virtual void open(ValueRange element) = 0;
  /// Returns whether the open element had another.
  virtual Value pullFromOpen(Receiver receive) = 0;

  void reset() override { isOpen.set(flag(false)); }

  void next(Receiver receive) override {
    loop([&](Local &again) {
      ifThen(isOpen.one(), nullptr,
             [&] { isOpen.set(input().tryPull([&](ValueRange element) { open(element); })); });
      ifThen(isOpen.one(), [&] {
        isOpen.set(pullFromOpen(receive));
        again.set(test("LogicalNot", isOpen.one()));
      });
    });
  }

  Local isOpen = lasting();
};

struct FlatMapped : Flattening {
  using Flattening::Flattening;

  void open(ValueRange element) override {
    Components dataset = call("f", {element, operands()});
    expect(dataset, DType::Variant, "its function's result");
    // Each place that pulls has a copy of the function, but they share the variables.
    if (!inner)
      inner = over(dataset.front(), *this);
    inner->start(dataset.front());
  }

  Value pullFromOpen(Receiver receive) override { return inner->tryPull(receive); }

  std::unique_ptr<Iterator> inner;
};

struct Unbatched : Flattening {
  using Flattening::Flattening;

  void open(ValueRange element) override {
    rows.set(element);
    count.set(rowCountOf(element));
    position.set(number(0));
  }

  Value pullFromOpen(Receiver receive) override {
    Value index = position.one(), isLeft = test("Less", {index, count.one()});
    position.set(plus(index, 1));
    ifThen(isLeft, [&] { receive(rowOf(rows.get(), index)); });
    return isLeft;
  }

  Local rows = lasting(), count = lasting(), position = lasting();
};

// Batches. Their elements are gathered in a tensor list for each component.

struct Batched : Iterator {
  using Iterator::Iterator;

  /// Sees each element of the batch that is being gathered.
  virtual void note(ValueRange) {}
  virtual Components stack(ValueRange lists) {
    Components batch;
    for (auto [list, dtype] : llvm::zip(lists, componentTypes()))
      batch.push_back(stackList(list, dtype, anyShape()));
    return batch;
  }

  void reset() override {
    Value size = operands().front();
    require(test("Greater", {size, number(0)}), "the batch size is not positive", size);
    hasMore.set(flag(true));
  }

  void next(Receiver receive) override {
    Local lists = local(llvm::map_to_vector(
        componentTypes(), [&](DType dtype) { return emptyList(dtype, anyShape()); }));
    auto length = [&] { return cast(lengthOf(lists.one()), DType::Int64); };
    auto hasRoom = [&] { return test("Less", {length(), asCount(*this, operands().front())}); };
    ifThen(hasMore.one(), [&] {
      loop([&](Local &again) {
        hasMore.set(input().tryPull([&](ValueRange element) {
          expect(element, componentTypes(), "its input's element");
          note(element);
          lists.set(pushAll(lists.get(), element));
          again.set(hasRoom());
        }));
      });
      Value isWanted = test("Greater", {length(), number(0)});
      // Only the later versions of these ops have `drop_remainder`.
      if (tf::nameOf(node) != "BatchDataset" && tf::nameOf(node) != "PaddedBatchDataset") {
        Value isDropped = test("LogicalAnd", {operands().back(), hasRoom()});
        isWanted = test("LogicalAnd", {isWanted, test("LogicalNot", isDropped)});
      }
      ifThen(isWanted, [&] { receive(stack(lists.get())); });
    });
  }

  Value anyShape() { return number(-1, DType::Int32); }
  Value lengthOf(Value list) { return create("TensorListLength", list, DType::Int32); }

  Value emptyList(DType dtype, Value shape) {
    return create("EmptyTensorList", {shape, number(-1, DType::Int32)}, DType::Variant,
                  typeSetting("element_dtype", dtype));
  }

  Components pushAll(Components lists, ValueRange element) {
    for (auto [list, component] : llvm::zip(lists, element))
      list = create("TensorListPushBack", {list, component}, DType::Variant);
    return lists;
  }

  Value stackList(Value list, DType dtype, Value shape) {
    // If the remainder is dropped, the declared size makes for better code.
    auto shapes = node->getAttrOfType<ArrayAttr>("output_shapes");
    auto first = shapes && !shapes.empty() ? dyn_cast<tf::ShapeAttr>(shapes[0]) : nullptr;
    int64_t size = first && !first.getSizes().empty() ? first.getSizes().front() : -1;
    return create("TensorListStack", {list, shape}, dtype,
                  {{"num_elements", draft.builder.getI64IntegerAttr(size > 0 ? size : -1)}});
  }

  Local hasMore = lasting();
};

struct PaddedBatched : Batched {
  using Batched::Batched;

  /// The operands for each component: with 0 its padded shape, and with 1 its padding value.
  Components settings(size_t which) {
    Components all = operands();
    size_t count = componentTypes().size();
    if (all.size() < 1 + 2 * count)
      refuse(Fault::Model, "it has too few inputs for {} components", count);
    return Components(ArrayRef(all).slice(1 + which * count, count));
  }

  void next(Receiver receive) override {
    largest = local(settings(0));
    Batched::next(receive);
  }

  void note(ValueRange element) override {
    Components shapes = largest->get();
    for (auto [shape, component] : llvm::zip(shapes, element))
      shape = create("Maximum", {shape, shapeOf(component)}, DType::Int64);
    largest->set(shapes);
  }

  Components stack(ValueRange lists) override {
    Components batch;
    for (auto [list, dtype, wanted, value, shape] :
         llvm::zip(lists, componentTypes(), settings(0), settings(1), largest->get())) {
      Value fits =
          test("LogicalOr", {test("Equal", {shape, wanted}), test("Less", {wanted, number(0)})});
      require(test("All", {fits, number(0)}), "an element is larger than the padded shape",
              {shape, wanted});
      Local padded = local(emptyList(dtype, wanted));
      loop([&](Local &again) {
        Value index = lengthOf(padded.one());
        Value item = create("TensorListGetItem", {list, index, anyShape()}, dtype);
        padded.set(pushAll(padded.get(), padTo(item, shape, value)));
        again.set(test("Less", {plus(index, 1), lengthOf(list)}));
      });
      batch.push_back(stackList(padded.one(), dtype, wanted));
    }
    return batch;
  }

  Value padTo(Value x, Value shape, Value value) {
    Value after = create("Sub", {shape, shapeOf(x)}, DType::Int64);
    Value paddings = create("Pack", {create("ZerosLike", after, DType::Int64), after}, DType::Int64,
                            {{"axis", draft.builder.getI64IntegerAttr(1)}});
    return create("PadV2", {x, paddings, value}, dtypeOf(x));
  }

  std::optional<Local> largest; ///< For each component, the shape that covers the batch so far.
};

template <typename Kind>
std::unique_ptr<Iterator> makeIterator(Draft &draft, Operation *dataset) {
  return std::make_unique<Kind>(draft, dataset);
}

} // namespace

const DatasetKind *datasetKindOf(Operation *op) {
  static const llvm::StringMap<DatasetKind> kinds = {
      {"TensorSliceDataset", {makeIterator<Slices>, 0}},
      {"TensorDataset", {makeIterator<SingleElement>, 0}},
      {"RangeDataset", {makeIterator<Counting>, 0}},
      {"MapDataset", {makeIterator<Mapped<0>>}},
      {"ParallelMapDataset", {makeIterator<Mapped<1>>}},
      {"ParallelMapDatasetV2", {makeIterator<Mapped<1>>}},
      {"ScanDataset", {makeIterator<Scanned>}},
      {"FlatMapDataset", {makeIterator<FlatMapped>}},
      {"FilterDataset", {makeIterator<Filtered>}},
      {"TakeWhileDataset", {makeIterator<TakenWhile>}},
      {"TakeDataset", {makeIterator<Taken>}},
      {"SkipDataset", {makeIterator<Skipped>}},
      {"ZipDataset", {makeIterator<Zipped>, SIZE_MAX}},
      {"ConcatenateDataset", {makeIterator<Concatenated>, 2}},
      {"RepeatDataset", {makeIterator<Repeated>}},
      {"BatchDataset", {makeIterator<Batched>}},
      {"BatchDatasetV2", {makeIterator<Batched>}},
      {"ParallelBatchDataset", {makeIterator<Batched>}},
      {"PaddedBatchDataset", {makeIterator<PaddedBatched>}},
      {"PaddedBatchDatasetV2", {makeIterator<PaddedBatched>}},
      {"UnbatchDataset", {makeIterator<Unbatched>}},
      {"PrefetchDataset", {makeIterator<Unchanged>}},
      {"OptionsDataset", {makeIterator<Unchanged>}},
      {"RewriteDataset", {makeIterator<Unchanged>}},
      {"ModelDataset", {makeIterator<Unchanged>}},
      {"OptimizeDataset", {makeIterator<Unchanged>}},
      {"MaxIntraOpParallelismDataset", {makeIterator<Unchanged>}},
      {"PrivateThreadPoolDataset", {makeIterator<Unchanged>}},
  };
  auto found = op ? kinds.find(tf::nameOf(op)) : kinds.end();
  return found == kinds.end() ? nullptr : &found->second;
}

} // namespace headrace
