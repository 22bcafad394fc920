#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "exporter/sources.h"
#include "nvml/api.h"

namespace submeter::exporter {

// Keeps NVML loaded and initialised, through driver reloads, while the cards' threads use it.
class DriverSession {
 public:
  struct Outcome {
    unsigned generation;  // what `enter` returned
    nvml::Code code;
  };

  DriverSession(Sources& sources, base::Duration poll_interval)
      : sources_(sources), poll_interval_(poll_interval) {}

  // Never returns. Calls `on_cards` with their number after each initialisation.
  [[noreturn]] void supervise(const std::function<void(const nvml::Api&, unsigned)>& on_cards);

  // A card's thread brackets each poll with these. `enter` waits until NVML is usable and has the card, and
  // returns a number that changes whenever handles have to be fetched again.
  unsigned enter(unsigned index);
  void leave(unsigned index, Outcome outcome);

  // Whether the cards can be polled. Reports an initialisation that is stuck, which the supervisor can't.
  bool check_open();

  // Set once NVML has failed for a while in a way that only a new container or process cures.
  [[nodiscard]] std::optional<base::Error> needs_restart() const;

 private:
  [[nodiscard]] bool wants_new_session(int polls_since_start) const;
  nvml::Code start(std::unique_lock<std::mutex>& lock);
  [[nodiscard]] nvml::Code shared_failure() const;
  void report(std::unique_lock<std::mutex>& lock, nvml::Code code);

  Sources& sources_;
  base::Duration poll_interval_;
  std::optional<nvml::Api> api_;  // set once, before any card's thread starts
  bool initialised_ = false;      // the supervisor's alone

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  unsigned generation_ = 0;
  unsigned open_cards_ = 0;  // 0 while NVML is not to be used
  unsigned users_ = 0;
  std::optional<base::Instant> starting_since_;
  std::map<unsigned, Outcome> outcomes_;                            // of each card's latest poll
  std::optional<std::pair<base::Instant, base::Error>> incurable_;  // since when, and what
};

}  // namespace submeter::exporter
