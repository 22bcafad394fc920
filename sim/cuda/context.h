// What libcuda knows within one process: the devices that it may use, and their primary contexts.
#pragma once

#include <functional>
#include <map>

#include "abi/cuda.h"
#include "sim/state/connection.h"

namespace submeter::sim {

// One for each visible device, active or not. A CUcontext points to it. Everything in it is guarded
// by a live Driver.
struct Context {
  int gpu;
  int instance;  // or kWholeCard
  unsigned references = 0;
  ProcessId process = 0;
  std::map<abi::CUdeviceptr, std::uint64_t> allocations;  // to the bytes charged
};

struct Library {
  Connection& connection;
  std::vector<Context> devices;  // by CUDA ordinal
};

// Null before cuInit succeeds, and in a child forked after it.
Library* library();
Context* current_context();

// Runs `body` with the state locked, after holding the driver's global lock for `cost`.
abi::CUresult in_context(Context* context, Duration cost,
                         const std::function<abi::CUresult(Driver&, Context&)>& body);

template <class T>
abi::CUresult put(T* out, const std::type_identity_t<T>& value) {
  if (out == nullptr) return abi::CUDA_ERROR_INVALID_VALUE;
  *out = value;
  return abi::CUDA_SUCCESS;
}

}  // namespace submeter::sim
