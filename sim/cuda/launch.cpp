// Modules, kernels and events. A context has one queue, whatever the stream, and no code is run.
#include <algorithm>
#include <cstring>
#include <memory>
#include <set>

#include "sim/cuda/context.h"

namespace submeter::abi {

using namespace sim;
using namespace std::chrono_literals;

namespace {

constexpr double kOtherKernelNs = 5000;
constexpr unsigned kEventDisableTiming = 2;

// A CUfunction points to one of these two.
char spin_kernel;
char other_kernel;

struct Module {
  std::string ptx;  // empty for a binary image
};

struct Event {
  Context* context;
  ProcessId process;  // an event dies with its context
  bool timed;
  std::optional<Time> passed_at;
  std::optional<std::size_t> fence;  // while it is recorded and not yet seen to have passed
  double launched_ns = 0;
};

// Guarded by a live Driver, and never destroyed: other threads may still call in during exit.
struct Objects {
  std::map<CUmodule, std::unique_ptr<Module>> modules;
  std::map<CUevent, std::unique_ptr<Event>> events;
  std::set<Event*> waiting;
};

Objects& objects() {
  static auto* const all = new Objects;
  return *all;
}

Card& card_of(Driver& driver, const Context& context) {
  return driver.state().gpu(context.gpu).card;
}

bool is_alive(const Event& event) {
  return event.context->references > 0 && event.context->process == event.process;
}

void drop_fence(Driver& driver, Event& event) {
  if (event.fence && is_alive(event)) card_of(driver, *event.context).drop_fence(*event.fence);
  event.fence.reset();
  objects().waiting.erase(&event);
}

// Whether the work before the event is done. If so, its fence goes back to the card.
bool settle(Driver& driver, Event& event) {
  if (!event.fence) return true;
  if (is_alive(event)) {
    const std::size_t fence = *event.fence;
    event.passed_at = driver.update(event.context->gpu, 50ms).card.fence_time(fence);
    if (!event.passed_at) return false;
  }
  drop_fence(driver, event);
  return true;
}

Event* find_event(CUevent handle) {
  const auto found = objects().events.find(handle);
  return found != objects().events.end() && is_alive(*found->second) ? found->second.get() : nullptr;
}

CUresult on_event(CUevent handle, const std::function<CUresult(Driver&, Event&)>& body) {
  if (library() == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  Driver driver(library()->connection);
  if (driver.state().replaced) return CUDA_ERROR_DEINITIALIZED;
  Event* event = find_event(handle);
  return event == nullptr ? CUDA_ERROR_INVALID_HANDLE : body(driver, *event);
}

// Sleeps until the process has had `launched_ns` of the card. Its rate can rise while it sleeps, so it
// sleeps no longer than the work would take alone, or a millisecond.
CUresult wait_for(Context* context, double launched_ns) {
  for (;;) {
    double nap_ns = 0;
    const CUresult result = in_context(context, {}, [&](Driver& driver, Context& c) {
      const Process& process = *card_of(driver, c).find(c.process);
      const double left_ns = std::min(launched_ns, process.launched_ns) - process.busy_ns;
      if (left_ns <= 0) return CUDA_SUCCESS;
      nap_ns = std::clamp(left_ns, 1e6, 1e8);
      if (process.rate > 0) nap_ns = std::min(nap_ns, left_ns / process.rate);
      return CUDA_ERROR_NOT_READY;
    });
    if (result != CUDA_ERROR_NOT_READY) return result;
    sleep_for(Duration(static_cast<Duration::rep>(nap_ns)));
  }
}

bool declares_kernel(const std::string& ptx, const std::string& name) {
  constexpr const char* kSpace = " \t\r\n";
  for (auto at = ptx.find(".entry"); at != std::string::npos; at = ptx.find(".entry", at + 1)) {
    const auto start = ptx.find_first_not_of(kSpace, at + std::strlen(".entry"));
    if (start == std::string::npos) break;
    if (ptx.substr(start, ptx.find_first_of(" \t\r\n({", start) - start) == name) return true;
  }
  return false;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context(current_context(), 1ms, [&](Driver&, Context&) {
    if (module == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const auto* text = static_cast<const char*>(image);
    const bool binary =
        std::strncmp(text, "\177ELF", 4) == 0 || std::strncmp(text, "\x50\xed\x55\xba", 4) == 0;
    if (!binary && std::strstr(text, ".version") == nullptr) return CUDA_ERROR_INVALID_IMAGE;
    auto loaded = std::make_unique<Module>(Module{binary ? "" : text});
    *module = reinterpret_cast<CUmodule>(loaded.get());
    objects().modules[*module] = std::move(loaded);
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return in_context(current_context(), {}, [&](Driver&, Context&) {
    return objects().modules.erase(module) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context(current_context(), {}, [&](Driver&, Context&) {
    const auto found = objects().modules.find(module);
    if (found == objects().modules.end()) return CUDA_ERROR_INVALID_HANDLE;
    if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const std::string& ptx = found->second->ptx;
    if (!ptx.empty() && !declares_kernel(ptx, name)) return CUDA_ERROR_NOT_FOUND;
    char* kernel = std::strcmp(name, "spin") == 0 ? &spin_kernel : &other_kernel;
    return put(function, reinterpret_cast<CUfunction>(kernel));
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned /*shared_bytes*/,
                        CUstream /*stream*/, void** parameters, void** /*extra*/) {
  return in_context(current_context(), {}, [&](Driver& driver, Context& c) {
    const auto* kernel = reinterpret_cast<const char*>(function);
    if (kernel != &spin_kernel && kernel != &other_kernel) return CUDA_ERROR_INVALID_HANDLE;
    if (std::min({grid_x, grid_y, grid_z, block_x, block_y, block_z}) == 0) return CUDA_ERROR_INVALID_VALUE;
    double nanoseconds = kOtherKernelNs;
    if (kernel == &spin_kernel) {
      if (parameters == nullptr || parameters[0] == nullptr) return CUDA_ERROR_INVALID_VALUE;
      nanoseconds = static_cast<double>(*static_cast<const std::uint64_t*>(parameters[0]));
    }
    card_of(driver, c).launch(c.process, nanoseconds);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxSynchronize() {
  double launched_ns = 0;
  const CUresult result = in_context(current_context(), {}, [&](Driver& driver, Context& c) {
    return put(&launched_ns, card_of(driver, c).find(c.process)->launched_ns);
  });
  return result != CUDA_SUCCESS ? result : wait_for(current_context(), launched_ns);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context(current_context(), {}, [&](Driver&, Context& c) {
    if (event == nullptr) return CUDA_ERROR_INVALID_VALUE;
    auto created = std::make_unique<Event>(Event{&c, c.process, (flags & kEventDisableTiming) == 0});
    *event = reinterpret_cast<CUevent>(created.get());
    objects().events[*event] = std::move(created);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventRecord(CUevent event, CUstream /*stream*/) {
  return on_event(event, [](Driver& driver, Event& e) {
    drop_fence(driver, e);
    Card& card = driver.update(e.context->gpu, 50ms).card;
    std::optional<std::size_t> fence = card.add_fence(e.process);
    if (!fence) {
      for (Event* other : std::set(objects().waiting)) settle(driver, *other);
      fence = card.add_fence(e.process);
    }
    e.passed_at.reset();
    if (!fence) return CUDA_ERROR_OUT_OF_MEMORY;
    e.fence = fence;
    e.launched_ns = card.find(e.process)->launched_ns;
    objects().waiting.insert(&e);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventQuery(CUevent event) {
  return on_event(event, [](Driver& driver, Event& e) {
    return settle(driver, e) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  Event copy{};
  const CUresult result = on_event(event, [&](Driver&, Event& e) { return put(&copy, e); });
  return result != CUDA_SUCCESS ? result : wait_for(copy.context, copy.launched_ns);
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return on_event(start, [&](Driver& driver, Event& first) {
    Event* last = find_event(end);
    if (last == nullptr || !first.timed || !last->timed) return CUDA_ERROR_INVALID_HANDLE;
    if (!settle(driver, first) || !settle(driver, *last)) return CUDA_ERROR_NOT_READY;
    const std::optional<Time> from = first.passed_at;
    const std::optional<Time> to = last->passed_at;
    if (!from || !to) return CUDA_ERROR_INVALID_HANDLE;  // never recorded
    return put(milliseconds, std::chrono::duration<float, std::milli>(*to - *from).count());
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return on_event(event, [&](Driver& driver, Event& e) {
    drop_fence(driver, e);
    objects().events.erase(event);
    return CUDA_SUCCESS;
  });
}

}  // namespace submeter::abi
