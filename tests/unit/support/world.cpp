#include "tests/unit/support/world.h"

#include <algorithm>
#include <cstring>

namespace submeter::test {
namespace {

using namespace abi;
using namespace std::chrono_literals;

constexpr base::Duration kEpoch = 1'800'000'000s;
constexpr std::uint64_t kUnowned = 4 << 20;

World* world = nullptr;

template <typename Entry>
nvml::Code reply(const std::vector<Entry>& found, Entry* entries, unsigned* count) {
  if (std::exchange(*count, static_cast<unsigned>(found.size())) < found.size())
    return NVML_ERROR_INSUFFICIENT_SIZE;
  std::copy(found.begin(), found.end(), entries);
  return found.empty() ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}

}  // namespace

World::World(Options options)
    : options_(options),
      random_{options.seed},
      card_(std::make_unique<sim::Card>(sim::CardSpec{options.sample_period}, options.seed, kEpoch)) {
  world = this;
  directory_.set_pods_current(true);
  wait(base::scaled(3s, 1 + random_.fraction()));
}

base::Now World::now() const {
  return {base::Instant(elapsed_), base::WallTime(kEpoch + elapsed_ + wall_offset_)};
}

void World::start_process(unsigned pod, double demand, base::Duration name_delay) {
  unsigned pid = next_pid_++;
  if (!free_pids_.empty()) {
    pid = free_pids_.back();
    free_pids_.pop_back();
  }
  std::string cgroup = "/user.slice";
  if (pod != kHost) {
    const auto [entry, is_new] = instance_of_pod_.try_emplace(pod, next_instance_++);
    const unsigned instance = entry->second;
    cgroup = "/kubepods/pod" + pod_uid(instance) + "/" + container_id(instance);
    if (is_new)
      names_due_.emplace(elapsed_ + name_delay,
                         running_pod("pod-" + std::to_string(pod), instance, instance));
  }
  proc_.start_process(pid, cgroup);
  running_.push_back({*card_->add({pid, demand, random_.next() % (1U << 30)}), pod, pid});
}

void World::end_process(size_t n) {
  if (running_.empty()) return;
  const auto process = running_.begin() + static_cast<std::ptrdiff_t>(n % running_.size());
  card_->end(process->id);
  proc_.end_process(process->pid);
  free_pids_.push_back(process->pid);
  ended_.push_back(*process);
  running_.erase(process);
}

void World::recreate_pod(unsigned pod) {
  for (size_t n = running_.size(); n-- > 0;) {
    if (running_[n].pod == pod) end_process(n);
  }
  if (const auto instance = instance_of_pod_.extract(pod)) directory_.remove_pod(pod_uid(instance.mapped()));
}

void World::reload_driver() {
  card_->reload();
  reader_.detach();
}

void World::wait(base::Duration time) {
  elapsed_ += time;
  card_->advance(kEpoch + elapsed_);
  if (time < 100ms) return;
  // A sample gives all of the card's busy time to a pod with the probability of its share.
  std::map<unsigned, double> rates;
  double busy = 0;
  for (const Started& process : running_) {
    rates[process.pod] += card_->find(process.id)->rate;
    busy += card_->find(process.id)->rate;
  }
  for (const auto& [pod, rate] : rates) {
    variance_[pod] += rate * (busy - rate) * base::seconds(options_.sample_period) * base::seconds(time);
  }
}

std::optional<meter::CardSnapshot> World::poll() {
  while (!names_due_.empty() && names_due_.begin()->first <= elapsed_) {
    directory_.put_pod(names_due_.extract(names_due_.begin()).mapped());
  }
  auto reading = reader_.read();
  if (!reading) return std::nullopt;
  const meter::Poll poll =
      identifier_.identify(reader_.info(), std::move(*reading), host::PidScope::kMachine, now());
  return meter_.update(reader_.info(), poll, directory_);
}

std::map<unsigned, World::Truth> World::truth() {
  std::map<unsigned, Truth> pods;
  for (const auto* processes : {&running_, &ended_}) {
    for (const Started& started : *processes) {
      Truth& pod = pods[started.pod];
      pod.busy += card_->find(started.id)->busy_seconds();
      pod.sampled += card_->find(started.id)->sampled_seconds();
      pod.variance = variance_[started.pod];
    }
  }
  return pods;
}

nvml::Code World::enter_call(Fault fails_under) {
  wait(base::scaled(5ms, random_.fraction()));
  if (fault_ == Fault::kHang && random_.next() % 8 == 0) {
    fault_ = Fault::kNone;
    wait(base::scaled(40s, random_.fraction()));
  }
  if (fault_ == Fault::kLost) return NVML_ERROR_GPU_IS_LOST;
  return fault_ == fails_under ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvml::Code World::process_utilization(nvmlProcessUtilizationSample_t* entries, unsigned* count,
                                      std::uint64_t after) {
  if (const nvml::Code code = enter_call(Fault::kNoShares)) return code;
  after -= wall_offset_.count();
  const std::vector<sim::Sample> window = card_->ring().newer_than(after);
  std::vector<nvmlProcessUtilizationSample_t> found;
  for (sim::Share share : card_->ring().shares(after)) {
    if (options_.truncates) {
      unsigned sum = 0;
      for (const sim::Sample& sample : window) sum += sample.pid == share.entry.pid ? sample.percent : 0;
      share.entry.smUtil = sum / static_cast<unsigned>(window.size());
    }
    share.entry.timeStamp += wall_offset_.count();
    found.push_back(share.entry);
  }
  if (fault_ == Fault::kGarbage) sim::pad_with_garbage(found, sim::kUtilizationCapacity, random_);
  return reply(found, entries, count);
}

nvml::Api World::make_api() {
  nvml::Api api{};
  api.handle = [](unsigned, nvmlDevice_t* device) {
    *device = reinterpret_cast<nvmlDevice_t>(world);
    return world->enter_call();
  };
  api.uuid = [](nvmlDevice_t, char* text, unsigned size) {
    std::strncpy(text, "GPU-x", size);
    return world->enter_call();
  };
  api.memory_v2 = [](nvmlDevice_t, nvmlMemory_v2_t* memory) {
    *memory = {.total = std::uint64_t{1} << 40, .used = kUnowned};
    for (const sim::Process& process : world->card_->processes())
      memory->used += process.running ? process.memory_bytes : 0;
    if (world->fault_ == Fault::kGarbage)
      memory->used = world->random_.next() >> (world->random_.next() % 64);
    return world->enter_call(Fault::kNoMemory);
  };
  api.energy = [](nvmlDevice_t, unsigned long long* millijoules) {
    *millijoules = static_cast<std::uint64_t>(world->card_->energy_joules() * 1000);
    if (world->fault_ == Fault::kGarbage) *millijoules = world->random_.next();
    return world->enter_call(Fault::kNoEnergy);
  };
  api.utilization = [](nvmlDevice_t, nvmlUtilization_t* rates) {
    rates->gpu = world->card_->ring().latest_percent();
    return world->enter_call();
  };
  api.compute_processes = [](nvmlDevice_t, unsigned* count, nvmlProcessInfo_v2_t* entries) {
    if (const nvml::Code code = world->enter_call(Fault::kNoList)) return code;
    std::vector<nvmlProcessInfo_v2_t> found;
    for (const sim::Process& process : world->card_->processes()) {
      if (process.running) found.push_back({process.pid, process.memory_bytes});
    }
    return reply(found, entries, count);
  };
  api.samples = [](nvmlDevice_t, nvmlSamplingType_t, unsigned long long after, nvmlValueType_t*,
                   unsigned* count, nvmlSample_t* entries) {
    if (const nvml::Code code = world->enter_call(Fault::kNoRing)) return code;
    std::vector<nvmlSample_t> found;
    const auto offset = world->wall_offset_.count();
    for (const sim::Sample& sample : world->card_->ring().newer_than(after - offset)) {
      const bool garbled = world->fault_ == Fault::kGarbage && world->random_.next() % 4 == 0;
      found.push_back({sample.timestamp_us + offset, {.uiVal = garbled ? 0xdeadbeef : sample.percent}});
    }
    return reply(found, entries, count);
  };
  api.process_utilization = [](nvmlDevice_t, nvmlProcessUtilizationSample_t* entries, unsigned* count,
                               unsigned long long after) {
    return world->process_utilization(entries, count, after);
  };
  return api;
}

}  // namespace submeter::test
