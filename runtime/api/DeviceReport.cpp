#include "runtime/api/DeviceReport.h"

#include "runtime/device/Steps.h"

namespace headrace {

void reportDevice(nlohmann::ordered_json &report, const format::VariantT &variant) {
  using Json = nlohmann::ordered_json;
  Json transfers = Json::array();
  int64_t total = 0;
  for (const auto &instruction : variant.instructions) {
    const format::HostT *step = instruction->action.AsHost();
    if (!step)
      continue;
    if (step->kernel == device::executeKernel) {
      report["clusters"].push_back({{"nodes", instruction->nodes}, {"on_device", true}});
      for (const char *key : {"conditionals", "loops"})
        report[key] = report[key].get<int64_t>() + device::attributeOf(*step, key).integers.at(0);
    }
    bool isSent = step->kernel == device::sendKernel;
    if ((!isSent && step->kernel != device::fetchKernel) ||
        !device::attributeOf(*step, "on_failure").integers.empty())
      continue;
    const format::ViewT &view = *step->results.at(0);
    int64_t bytes =
        elementCount(device::shapeOf(view, variant)) *
        static_cast<int64_t>(sizeOf(static_cast<DType>(variant.buffers[view.buffer]->dtype)));
    transfers.push_back({{"to", isSent ? "device" : "host"},
                         {"bytes", bytes},
                         {"node", instruction->nodes.front()}});
    total += bytes;
  }
  report["transfers"] = transfers;
  report["transfer_bytes"] = total;
}

} // namespace headrace
