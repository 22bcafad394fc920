#pragma once

#include <string>

#include "sim/state/state.h"

namespace submeter::sim {

// A state file in the making, under a temporary name in state_directory(). Throws std::system_error.
class NewState {
 public:
  explicit NewState(int gpu_count);
  ~NewState();
  NewState(const NewState&) = delete;
  NewState& operator=(const NewState&) = delete;

  State& state() const { return *state_; }
  // Makes it the driver. Users of the one before find their sessions and contexts dead.
  void install();

 private:
  std::string directory_;
  std::string path_;
  State* state_ = nullptr;
};

}  // namespace submeter::sim
