#pragma once

#include "exporter/state.h"
#include "http/server.h"

namespace submeter::exporter {

// Answers from the latest snapshot: it never waits for NVML, the kubelet or the API server.
http::Response route(const State& state, const http::Request& request);

}  // namespace submeter::exporter
