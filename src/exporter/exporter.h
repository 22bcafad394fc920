#pragma once

#include "base/result.h"
#include "exporter/options.h"

namespace submeter::exporter {

// Meters and serves until SIGTERM, SIGINT or SIGQUIT. Fails only if it cannot listen.
//
// Its threads are still running when it returns, since one that is stuck in the driver could never be joined
// and there is nothing to save. The caller must end the process without running destructors.
base::Result<> run(Options options);

}  // namespace submeter::exporter
