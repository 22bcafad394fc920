#include "exporter/driver_session.h"

#include <algorithm>
#include <thread>

namespace submeter::exporter {
namespace {

using nvml::Code;

constexpr unsigned kMaxCards = 256;
constexpr int kPollsBeforeUnhealthy = 10;
constexpr int kPollsPerRetryOfOneCard = 60;  // a card that was reset can need a new session to come back

base::Error explain(const nvml::Api& api, Code code) {
  switch (code) {
    case abi::NVML_ERROR_NOT_FOUND:
      return {"the driver shows no GPU", "in a container, set NVIDIA_VISIBLE_DEVICES=all"};
    case abi::NVML_ERROR_UNINITIALIZED:
    case abi::NVML_ERROR_DRIVER_NOT_LOADED:
      return {"the NVIDIA driver is not loaded: " + api.describe(code),
              "load its kernel module, and check that nvidia-smi works"};
    case abi::NVML_ERROR_LIB_RM_VERSION_MISMATCH:
      return {api.describe(code), "restart the exporter, and the node if the driver's upgrade is unfinished"};
    case abi::NVML_ERROR_UNKNOWN:
      return {api.describe(code),
              "restart the exporter's container, which has probably lost access to /dev/nvidia*"};
    default:
      return {api.describe(code), "check that nvidia-smi works where the exporter runs"};
  }
}

}  // namespace

void DriverSession::supervise(const std::function<void(const nvml::Api&, unsigned)>& on_cards) {
  while (!api_) {
    if (const auto loaded = nvml::load_api()) {
      api_ = *loaded;
    } else {
      sources_.report(Source::kNvml, base::fail(loaded.error()));
      std::this_thread::sleep_for(poll_interval_);
    }
  }
  std::unique_lock lock(mutex_);
  const auto any_card = [this](auto test) {  // of those that have been polled since the last start
    return std::ranges::any_of(outcomes_, [&](const auto& entry) {
      return entry.second.generation == generation_ && test(entry.second.code);
    });
  };
  for (int polls_since_start = 0;; ++polls_since_start) {
    Code code = shared_failure();
    const bool failing = any_card([](Code outcome) { return outcome != abi::NVML_SUCCESS; });
    const bool needed =
        open_cards_ == 0 || any_card(nvml::ends_session) || (failing && code != abi::NVML_SUCCESS);
    const bool worth_a_try = failing && polls_since_start >= kPollsPerRetryOfOneCard;
    if (needed || worth_a_try) {
      polls_since_start = 0;
      const unsigned cards = std::exchange(open_cards_, 0);
      const bool quiet =
          changed_.wait_for(lock, std::chrono::milliseconds(500), [this] { return users_ == 0; });
      if (!quiet && !needed) {
        open_cards_ = cards;
      } else if (const Code started = start(lock); started != abi::NVML_SUCCESS) {
        code = started;
      } else {
        const unsigned count = open_cards_;
        lock.unlock();
        on_cards(*api_, count);
        lock.lock();
      }
      changed_.notify_all();
    }
    report(lock, code);
    lock.unlock();
    std::this_thread::sleep_for(poll_interval_);
    lock.lock();
  }
}

Code DriverSession::start(std::unique_lock<std::mutex>& lock) {
  const bool in_use = users_ > 0;
  lock.unlock();
  // Shutting down would free what a stuck call is still using.
  if (initialised_ && !in_use && api_->shutdown != nullptr) api_->shutdown();
  unsigned count = 0;
  Code code = api_->init();
  initialised_ = code == abi::NVML_SUCCESS;
  if (initialised_) code = api_->count(&count);
  if (code == abi::NVML_SUCCESS && count == 0) code = abi::NVML_ERROR_NOT_FOUND;
  lock.lock();
  if (code != abi::NVML_SUCCESS) return code;
  ++generation_;
  open_cards_ = std::min(count, kMaxCards);
  outcomes_.erase(outcomes_.lower_bound(open_cards_), outcomes_.end());
  return code;
}

// The failure, if every card has one that is NVML's rather than the card's.
Code DriverSession::shared_failure() const {
  const bool shared =
      !outcomes_.empty() && outcomes_.size() >= open_cards_ &&
      std::ranges::all_of(outcomes_, [](const auto& entry) {
        return nvml::ends_session(entry.second.code) || entry.second.code == abi::NVML_ERROR_UNKNOWN;
      });
  return shared ? outcomes_.begin()->second.code : abi::NVML_SUCCESS;
}

void DriverSession::report(std::unique_lock<std::mutex>& lock, Code code) {
  base::Result<> state;
  if (code != abi::NVML_SUCCESS) state = base::fail(explain(*api_, code));
  if (code != abi::NVML_ERROR_UNKNOWN && code != abi::NVML_ERROR_LIB_RM_VERSION_MISMATCH) {
    incurable_.reset();
  } else if (!incurable_) {
    incurable_.emplace(base::steady_now(), state.error());
  }
  lock.unlock();
  sources_.report(Source::kNvml, state);
  lock.lock();
}

unsigned DriverSession::enter(unsigned index) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return index < open_cards_; });
  ++users_;
  return generation_;
}

void DriverSession::leave(unsigned index, Outcome outcome) {
  const std::lock_guard lock(mutex_);
  outcomes_[index] = outcome;
  if (--users_ == 0 && open_cards_ == 0) changed_.notify_all();
}

std::optional<base::Error> DriverSession::needs_restart() const {
  const std::lock_guard lock(mutex_);
  if (!incurable_ || base::steady_now() - incurable_->first < poll_interval_ * kPollsBeforeUnhealthy)
    return {};
  return incurable_->second;
}

}  // namespace submeter::exporter
