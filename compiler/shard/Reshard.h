/// Moves a tensor from one layout to another.
#pragma once

#include "compiler/shard/Device.h"

namespace headrace {

/// Converts a block of a tensor of shape `whole` between two layouts of the device's mesh. Slices
/// come first and gathers last, to move the least data. [x, -] to [-, x] is one all-to-all.
Array reshard(Device &device, const Array &block, ArrayRef<Size> whole, const Layout &from,
              const Layout &to, StringRef cause);

/// As `reshard`, between layouts of different meshes. If the mesh of `to` is negative, all devices
/// get the whole.
Array transfer(Splits &splits, const Array &block, ArrayRef<Size> whole, const Layout &from,
               const Layout &to, StringRef cause);

} // namespace headrace
