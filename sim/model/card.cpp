// A Card's tables. Its writer can be killed between any two stores, so an entry is filled in before
// it is published, and no total is kept that could disagree with the entries.
#include "sim/model/card.h"

#include <algorithm>
#include <atomic>

namespace submeter::sim {
namespace {

void publish() {
  std::atomic_signal_fence(std::memory_order_release);
}

template <class Entry, class Predicate>
std::size_t first_index(std::span<Entry> entries, Predicate predicate) {
  return std::find_if(entries.begin(), entries.end(), predicate) - entries.begin();
}

}  // namespace

Card::Card(const CardSpec& spec, std::uint64_t seed, Time now)
    : spec_(spec), random_{seed}, now_(now), period_end_(now + spec.sample_period) {}

void Card::reload() {
  ring_.clear();
  energy_joules_ = 0;
  period_end_ = now_ + spec_.sample_period;
  period_busy_ns_ = 0;
  period_owner_ = 0;
}

Process* Card::find(ProcessId id) {
  const std::size_t slot = id % kMaxProcesses;
  return id != 0 && slot < slots_ && processes_[slot].id == id ? &processes_[slot] : nullptr;
}

std::optional<ProcessId> Card::add(const ProcessSpec& spec) {
  std::size_t slot = first_index(table(), [](const Process& p) { return p.id == 0; });
  if (slot == kMaxProcesses) slot = first_index(table(), [](const Process& p) { return !p.running; });
  if (slot == kMaxProcesses) return std::nullopt;
  const ProcessId id = ++serial_ * kMaxProcesses + slot;
  processes_[slot] = Process{spec, id};
  publish();
  slots_ = std::max(slots_, slot + 1);
  processes_[slot].running = true;
  return id;
}

void Card::end(ProcessId id) {
  Process* process = find(id);
  if (process == nullptr || !process->running) return;
  for (Fence& fence : std::span(fences_, fence_slots_)) {
    if (fence.owner == id) fence.owner = 0;
  }
  process->ended_at = now_;
  publish();
  process->running = false;
}

void Card::forget_ended(Time before) {
  for (Process& process : table()) {
    if (!process.running && process.ended_at < before && process.id != period_owner_) process.id = 0;
  }
  while (slots_ > 0 && processes_[slots_ - 1].id == 0) --slots_;
}

void Card::set_pid(ProcessId id, std::uint32_t pid) {
  Process* process = find(id);
  if (process == nullptr || process->pid == pid) return;
  ring_.rename(id, pid);
  process->pid = pid;
}

void Card::launch(ProcessId id, double nanoseconds) {
  if (Process* process = find(id)) {
    process->launched_ns = std::max(process->launched_ns, process->busy_ns) + nanoseconds;
  }
}

std::optional<std::size_t> Card::add_fence(ProcessId id) {
  const Process* process = find(id);
  const std::size_t slot =
      first_index(std::span(fences_, fence_slots_), [](const Fence& f) { return f.owner == 0; });
  if (process == nullptr || slot == kMaxFences) return std::nullopt;
  fences_[slot] = Fence{id, process->launched_ns};
  if (process->backlog_ns() == 0) fences_[slot].passed_at = now_;
  publish();
  fence_slots_ = std::max(fence_slots_, slot + 1);
  return slot;
}

}  // namespace submeter::sim
