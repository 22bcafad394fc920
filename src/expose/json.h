#pragma once

#include <string>

#include "meter/snapshot.h"

namespace submeter::expose {

// The body of /api/v1/snapshot. A figure that is unknown is null.
std::string to_json(const meter::Snapshot& snapshot, bool with_processes);

}  // namespace submeter::expose
