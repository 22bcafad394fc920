// Device memory. Only sizes are kept: a device pointer has nothing behind it.
#include "sim/cuda/context.h"

namespace submeter::abi {

using namespace sim;

namespace {

constexpr std::uint64_t kBlock = 2 * kMiB;
constexpr std::chrono::microseconds kMemoryCost{100};

CUdeviceptr next_address = 0x7000'0000'0000;

}  // namespace

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
  return in_context(current_context(), kMemoryCost, [&](Driver& driver, Context& c) {
    if (pointer == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    Gpu& gpu = driver.update(c.gpu);
    if (bytes > gpu.memory(c.instance).free() / kBlock * kBlock) return CUDA_ERROR_OUT_OF_MEMORY;
    const std::uint64_t charged = (bytes + kBlock - 1) / kBlock * kBlock;
    gpu.card.find(c.process)->memory_bytes += charged;
    *pointer = next_address;
    next_address += charged;
    c.allocations[*pointer] = charged;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return in_context(current_context(), kMemoryCost, [&](Driver& driver, Context&) {
    for (Context& owner : library()->devices) {
      const auto allocation = owner.allocations.extract(pointer);
      if (allocation.empty()) continue;
      if (Process* process = driver.state().gpu(owner.gpu).card.find(owner.process)) {
        process->memory_bytes -= allocation.mapped();
      }
      return CUDA_SUCCESS;
    }
    return pointer == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return in_context(current_context(), kMemoryCost, [&](Driver& driver, Context& c) {
    const Memory memory = driver.update(c.gpu).memory(c.instance);
    if (free != nullptr) *free = memory.free();
    if (total != nullptr) *total = memory.total - memory.reserved;
    return CUDA_SUCCESS;
  });
}

}  // namespace submeter::abi
