#include "exporter/routes.h"

#include "expose/json.h"
#include "expose/prometheus.h"
#include "http/limits.h"

namespace submeter::exporter {
namespace {

constexpr std::string_view kRoutes =
    "/metrics          Prometheus metrics\n"
    "/api/v1/snapshot  cards, containers and, from loopback, processes, as JSON\n"
    "/health           fails only when a restart would help\n";

meter::Snapshot snapshot(const State& state) {
  return {state.options.node, base::now().wall, state.sources.statuses(), state.board.cards()};
}

}  // namespace

http::Response route(const State& state, const http::Request& request) {
  if (request.path == "/metrics") {
    return {200, expose::to_prometheus(snapshot(state)), "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (request.path == "/api/v1/snapshot") {
    return {200, expose::to_json(snapshot(state), request.local), "application/json"};
  }
  if (request.path == http::kProbePath) {
    const auto problem = state.driver.needs_restart();
    return problem ? http::Response{503, problem->text() + "\n"} : http::Response{200, "OK\n"};
  }
  return {request.path == "/" ? 200U : 404U, "Submeter serves:\n" + std::string(kRoutes)};
}

}  // namespace submeter::exporter
