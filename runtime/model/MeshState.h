#pragma once

#include "runtime/model/Model.h"

namespace headrace {

/// The state of a model that has a mesh: a `State` for each of this process's devices, made when
/// code first needs one. A variable stays where it was saved until some variant gives it a layout,
/// and then each device reads its own block. Thread-safe.
class MeshState {
public:
  /// Waits for the other ranks.
  MeshState(std::span<const Mesh> meshes, const World &world);

  /// The same on all ranks, so that their random ops agree.
  const Tensor &entropy() const { return randomBits; }

  void start(const Snapshot &snapshot);

  /// Gives the variant's variables their layouts: now, or else before a state is first asked for.
  void prepareFor(const format::VariantT &variant);

  // These need it to have started.
  State &stateOf(int64_t device);
  /// Has no weights.
  Snapshot snapshot();
  /// Makes all of the changes to mutable variables and tables, on all ranks, or none.
  void change(const Changes &changes);

private:
  using Blocks = std::map<int64_t, Tensor>;

  /// What a variant takes a variable to be.
  struct Use {
    Layout layout;
    DType dtype = DType::Float32;
    Shape block;
  };

  void makeStates();
  /// In the order in which a call does, so that no device is seen before a call and another after.
  template <typename Lock>
  std::vector<Lock> lockStates();
  void layOutPending();
  Blocks cut(const checkpoint::SavedTensor &whole, const Layout &layout) const;
  /// There must be states, which no call is using.
  void install(const std::string &name, const Layout &layout, const Blocks &blocks);

  std::span<const Mesh> meshes;
  const World &world;
  Tensor randomBits;

  std::mutex mutex;
  bool isStarted = false;
  /// Their blocks are in the states instead, where calls can update them in place.
  std::map<std::string, SpreadVariable, std::less<>> variables;
  std::map<std::string, Use> pending;
  host::Tables tables; ///< Until there are states.
  int64_t tablesDevice = 0;
  std::map<int64_t, State> states;
};

/// Whether the device has a block of a variable that is laid out so.
bool holds(int64_t device, const Layout &layout, std::span<const Mesh> meshes);

/// Whether it is the one device, among those with equal blocks, that speaks for them.
bool isFirstHolder(int64_t device, const Layout &layout, std::span<const Mesh> meshes);

} // namespace headrace
