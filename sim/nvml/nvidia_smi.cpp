// The private function table that nvidia-smi asks NVML for. It is undocumented: the slots here are
// those that the 535 branch was seen to call, with what it printed for each answer.
#include "sim/nvml/call.h"
#include "sim/nvml/processes.h"

namespace submeter::sim {
namespace {

using namespace abi;

nvmlReturn_t not_supported() {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t is_supported_device(nvmlDevice_t /*device*/, unsigned* supported) {
  return put(supported, 1);
}

// It names a lost card by this, so it doesn't go through a handle.
nvmlReturn_t bus_id(unsigned index, char* text) {
  return system_call(__func__, [&](State& state) {
    if (index >= static_cast<unsigned>(state.gpu_count)) return NVML_ERROR_INVALID_ARGUMENT;
    const nvmlPciInfo_t pci = pci_info(state.gpu(static_cast<int>(index)), static_cast<int>(index));
    return put_text(text, sizeof pci.busId, pci.busId);
  });
}

template <unsigned kKinds>
nvmlReturn_t processes(nvmlDevice_t device, unsigned* count, void* infos) {
  return list_processes(__func__, kKinds, ListLayout::kNvidiaSmi, device, count, infos);
}

std::array<std::uintptr_t, 256> make_table() {
  std::array<std::uintptr_t, 256> table{};
  const auto address = [](auto* function) { return reinterpret_cast<std::uintptr_t>(function); };
  table.fill(address(not_supported));
  table[0] = sizeof table;
  table[72] = address(is_supported_device);
  table[81] = address(bus_id);
  table[108] = address(nvmlDeviceGetEnforcedPowerLimit);
  table[213] = address(processes<kComputeList>);
  table[214] = address(processes<kMpsClient>);
  table[215] = address(processes<kGraphics>);
  return table;
}

}  // namespace

extern "C" nvmlReturn_t nvmlInternalGetExportTable(const void** table, const void* /*id*/) {
  static const auto slots = make_table();
  return put(table, slots.data());
}

}  // namespace submeter::sim
