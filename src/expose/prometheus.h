#pragma once

#include <string>

#include "meter/snapshot.h"

namespace submeter::expose {

// The body of /metrics.
std::string to_prometheus(const meter::Snapshot& snapshot);

}  // namespace submeter::expose
