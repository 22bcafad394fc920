#include "exporter/pid_status.h"

namespace submeter::exporter {

void PidStatus::refresh() {
  const std::optional<host::PidScope> known = scope();
  const base::Result<host::PidScope> found = known ? *known : host::find_pid_scope(proc_root_);
  base::Result<> state;
  if (!found) {
    state = base::fail(found.error());
  } else {
    const std::lock_guard lock(mutex_);
    scope_ = *found;
    if (!misfits_.empty()) state = base::fail(misfits_.begin()->second);
  }
  sources_.report(Source::kHostPids, state);
}

void PidStatus::set_fit(unsigned card, const base::Result<>& fit) {
  const std::lock_guard lock(mutex_);
  if (fit) {
    misfits_.erase(card);
  } else {
    misfits_[card] = fit.error();
  }
}

std::optional<host::PidScope> PidStatus::scope() const {
  const std::lock_guard lock(mutex_);
  return scope_;
}

}  // namespace submeter::exporter
