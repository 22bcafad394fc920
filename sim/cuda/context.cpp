// cuInit, the visible devices and their primary contexts.
#include "sim/cuda/context.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace submeter::sim {
namespace {

using namespace abi;
using namespace std::chrono_literals;

constexpr Duration kContextCost = 20ms;

std::atomic<Library*> loaded;
thread_local Context* current;

bool parse_whole(std::string_view text, std::size_t& number, int base = 10) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size();
}

// An index into `devices`, or the start of the UUID of one of them or of one of its MIG instances.
std::optional<Context> pick(State& state, const std::vector<Context>& devices, std::string_view name) {
  if (std::size_t index = 0; parse_whole(name, index)) {
    return index < devices.size() ? std::optional(devices[index]) : std::nullopt;
  }
  for (const Context& device : devices) {
    const Gpu& gpu = state.gpu(device.gpu);
    for (int instance = kWholeCard; instance < gpu.instance_count; ++instance) {
      if (name.size() > 4 && std::string_view(gpu.uuid_of(instance)).starts_with(name)) {
        return instance == kWholeCard ? device : Context{device.gpu, instance};
      }
    }
  }
  return std::nullopt;
}

// As in CUDA, the list ends at its first entry that names nothing.
std::vector<Context> select(State& state, const std::vector<Context>& devices, std::string_view list) {
  std::vector<Context> chosen;
  while (const std::optional<Context> device = pick(state, devices, list.substr(0, list.find(',')))) {
    chosen.push_back(*device);
    if (list.find(',') == std::string_view::npos) break;
    list.remove_prefix(list.find(',') + 1);
  }
  return chosen;
}

// NVIDIA_VISIBLE_DEVICES stands for the device files that a container runtime would have injected.
std::vector<Context> visible_devices(State& state) {
  std::vector<Context> devices;
  devices.reserve(state.gpu_count);
  for (int gpu = 0; gpu < state.gpu_count; ++gpu) {
    devices.push_back({gpu, state.gpu(gpu).instance_count > 0 ? 0 : kWholeCard});
  }
  const char* injected = std::getenv("NVIDIA_VISIBLE_DEVICES");
  if (injected != nullptr && std::string_view(injected) != "all") devices = select(state, devices, injected);
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  return chosen != nullptr ? select(state, devices, chosen) : devices;
}

CUresult on_device(CUdevice ordinal, Duration cost, const std::function<CUresult(Driver&, Context&)>& body) {
  Library* cuda = library();
  if (cuda == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  if (static_cast<std::size_t>(ordinal) >= cuda->devices.size()) return CUDA_ERROR_INVALID_DEVICE;
  cuda->connection.spend(cost);
  Driver driver(cuda->connection);
  return body(driver, cuda->devices[ordinal]);
}

CUuuid uuid_bytes(const char* text) {
  std::string digits(text + sizeof "GPU");
  std::erase(digits, '-');
  digits.resize(32, '0');
  CUuuid uuid{};
  for (std::size_t i = 0, byte = 0; i < sizeof uuid.bytes; ++i) {
    if (parse_whole(digits.substr(2 * i, 2), byte, 16)) uuid.bytes[i] = static_cast<char>(byte);
  }
  return uuid;
}

// Without this, kernels left queued at exit would run until somebody noticed the death.
__attribute__((destructor)) void leave_at_exit() {
  Library* cuda = library();
  if (cuda == nullptr) return;
  Driver driver(cuda->connection);
  for (Context& context : cuda->devices) {
    if (context.references > 0) driver.detach(context.gpu, context.process);
    context.references = 0;
  }
}

}  // namespace

Library* library() {
  Library* cuda = loaded;
  return cuda == nullptr || cuda->connection.inherited() ? nullptr : cuda;
}

Context* current_context() {
  return current;
}

CUresult in_context(Context* context, Duration cost, const std::function<CUresult(Driver&, Context&)>& body) {
  Library* cuda = library();
  if (cuda == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  cuda->connection.spend(cost);
  Driver driver(cuda->connection);
  if (driver.state().replaced) return CUDA_ERROR_DEINITIALIZED;
  if (context->references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  // The record is gone if the program closed the state file's descriptor.
  const Process* process = driver.update(context->gpu, 50ms).card.find(context->process);
  return process != nullptr && process->running ? body(driver, *context) : CUDA_ERROR_UNKNOWN;
}

}  // namespace submeter::sim

namespace submeter::abi {

using namespace sim;

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (loaded != nullptr) return library() != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
  Connection* connection = Connection::open();
  if (connection == nullptr)
    return errno == EPROTO ? CUDA_ERROR_SYSTEM_DRIVER_MISMATCH : CUDA_ERROR_NO_DEVICE;
  const Driver driver(*connection);
  if (driver.state().mismatch) return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  std::vector<Context> devices = visible_devices(driver.state());
  if (driver.state().unloaded || devices.empty()) return CUDA_ERROR_NO_DEVICE;
  if (loaded == nullptr) loaded = new Library{*connection, std::move(devices)};
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  Connection* connection = Connection::open();
  return put(version, connection == nullptr ? 0 : Driver(*connection).state().version.cuda_version());
}

CUresult cuDeviceGetCount(int* count) {
  const Library* cuda = library();
  return cuda == nullptr ? CUDA_ERROR_NOT_INITIALIZED : put(count, static_cast<int>(cuda->devices.size()));
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return on_device(ordinal, {}, [&](Driver&, Context&) { return put(device, ordinal); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return on_device(device, {}, [&](Driver& driver, Context& c) {
    if (name == nullptr || length <= 0) return CUDA_ERROR_INVALID_VALUE;
    std::snprintf(name, length, "%s", driver.state().gpu(c.gpu).name(c.instance).c_str());
    return CUDA_SUCCESS;
  });
}

// Under MIG the first version gives the card's UUID, and the second the instance's.
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return on_device(device, {}, [&](Driver& driver, Context& c) {
    return put(uuid, uuid_bytes(driver.state().gpu(c.gpu).uuid_of(kWholeCard)));
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return on_device(device, {}, [&](Driver& driver, Context& c) {
    return put(uuid, uuid_bytes(driver.state().gpu(c.gpu).uuid_of(c.instance)));
  });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return on_device(device, {}, [&](Driver& driver, Context& c) {
    const Memory memory = driver.state().gpu(c.gpu).memory(c.instance);
    return put(bytes, memory.total - memory.reserved);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return on_device(device, kContextCost, [&](Driver& driver, Context& c) {
    if (c.references == 0) {
      const Gpu& gpu = driver.update(c.gpu);
      const std::optional<ProcessId> id =
          driver.attach(c.gpu, {.memory_bytes = gpu.product.context_mib * kMiB, .instance = c.instance});
      if (!id) return CUDA_ERROR_DEVICE_UNAVAILABLE;
      if (gpu.memory(c.instance).overcommitted()) {
        driver.detach(c.gpu, *id);
        return CUDA_ERROR_OUT_OF_MEMORY;
      }
      c.process = *id;
    }
    ++c.references;
    return put(context, reinterpret_cast<CUcontext>(&c));
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return on_device(device, {}, [](Driver& driver, Context& c) {
    if (c.references == 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (--c.references == 0) {
      driver.detach(c.gpu, c.process);
      c.allocations.clear();
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  Library* cuda = library();
  if (cuda == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  auto* wanted = reinterpret_cast<Context*>(context);
  const auto is_wanted = [&](const Context& c) { return &c == wanted; };
  if (wanted != nullptr && std::none_of(cuda->devices.begin(), cuda->devices.end(), is_wanted)) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  current = wanted;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return library() == nullptr ? CUDA_ERROR_NOT_INITIALIZED
                              : put(context, reinterpret_cast<CUcontext>(current));
}

}  // namespace submeter::abi
