#include "nvml/card_reader.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace submeter::nvml {
namespace {

constexpr int kReadsPerDescribe = 10;  // MIG instances and the power limit can change at any time
constexpr base::Milliwatts kAbsurdPower{10'000'000};

template <typename Function, typename... Arguments>
Code read_text(Calls& calls, std::string& text, Function function, Arguments... arguments) {
  std::array<char, abi::NVML_DEVICE_UUID_V2_BUFFER_SIZE + 1> buffer{};
  const Code code = calls(function, arguments..., buffer.data(), abi::NVML_DEVICE_UUID_V2_BUFFER_SIZE);
  if (code == abi::NVML_SUCCESS) text = base::valid_utf8(buffer.data());
  return code;
}

std::vector<std::string> read_mig_uuids(Calls& calls) {
  std::vector<std::string> uuids;
  unsigned mode = 0;
  unsigned pending = 0;
  unsigned capacity = 0;
  calls(calls.api.mig_mode, calls.device, &mode, &pending);
  if (mode == abi::NVML_DEVICE_MIG_ENABLE) calls(calls.api.mig_capacity, calls.device, &capacity);
  for (unsigned slot = 0; slot < std::min(capacity, 64U); ++slot) {
    abi::nvmlDevice_t instance = nullptr;
    std::string uuid;
    if (calls(calls.api.mig_handle, calls.device, slot, &instance) == abi::NVML_SUCCESS &&
        read_text(calls, uuid, calls.api.uuid, instance) == abi::NVML_SUCCESS) {
      uuids.push_back(std::move(uuid));
    }
  }
  return uuids;
}

}  // namespace

CardReader::CardReader(const Api& api, unsigned index, bool by_process, Clock clock)
    : api_(api), by_process_(by_process), clock_(std::move(clock)), activity_(clock_) {
  info_.index = index;
}

tl::expected<Reading, Code> CardReader::read() {
  if (device_ == nullptr) {
    if (const Code code = attach(); code != abi::NVML_SUCCESS) return tl::unexpected<Code>(code);
  }
  Calls calls(api_, device_);
  if (--reads_until_describe_ <= 0 && describe(calls)) reads_until_describe_ = kReadsPerDescribe;

  Reading reading;
  memory_.read(calls, by_process_, reading);
  reading.activity = activity_.read(calls, by_process_);
  reading.energy = read_energy(calls);

  const bool saw_activity = reading.activity && reading.activity->observed.count() > 0;
  const bool saw_nothing = !reading.memory && !reading.processes && !reading.energy && !saw_activity;
  const std::optional<Code> fault = saw_nothing && !calls.fault() ? calls.failure() : calls.fault();
  if (!fault) return reading;
  detach();
  return tl::unexpected<Code>(*fault);
}

Code CardReader::attach() {
  Calls calls(api_, nullptr);
  std::string uuid;
  Code code = calls(api_.handle, info_.index, &calls.device);
  if (code == abi::NVML_SUCCESS) code = read_text(calls, uuid, api_.uuid, calls.device);
  if (code != abi::NVML_SUCCESS) return code;
  if (uuid != info_.uuid) {  // another card has taken this index
    info_ = {.index = info_.index, .uuid = uuid};
    activity_ = ActivityReader(clock_);
    millijoules_.reset();
    energy_read_.reset();
  }
  device_ = calls.device;
  info_.model.clear();
  reads_until_describe_ = 0;
  return code;
}

// Returns false if a call failed. What that call would have told stays as it was.
bool CardReader::describe(Calls& calls) {
  unsigned value = 0;
  if (info_.model.empty()) {
    std::string model;
    read_text(calls, model, api_.name, device_);
    read_text(calls, info_.driver_version, api_.driver_version);
    if (calls(api_.minor, device_, &value) == abi::NVML_SUCCESS) info_.minor = value;
    if (!calls.failure()) info_.model = model;
  }
  if (calls(api_.power_limit, device_, &value) == abi::NVML_SUCCESS) info_.power_limit = {value};
  Calls mig_calls(api_, device_);
  auto uuids = read_mig_uuids(mig_calls);
  if (!mig_calls.failure()) info_.mig_uuids = std::move(uuids);
  return !calls.failure() && !mig_calls.failure();
}

Part<base::Microjoules> CardReader::read_energy(Calls& calls) {
  unsigned long long counter = 0;
  unsigned milliwatts = 0;
  Code code = calls(api_.energy, device_, &counter);
  const bool has_counter = code == abi::NVML_SUCCESS || gap_of(code) != Gap::kUnsupported;  // Volta and newer
  if (!has_counter) code = calls(api_.power, device_, &milliwatts);
  if (code != abi::NVML_SUCCESS) return missing(gap_of(code));

  const base::Instant now = clock_().steady;
  const base::Duration elapsed = now - std::exchange(energy_read_, now).value_or(now);
  if (!has_counter) {
    if (milliwatts > kAbsurdPower.count) return missing(Gap::kFailed);
    return base::energy({milliwatts}, std::min<base::Duration>(elapsed, std::chrono::seconds(10)));
  }
  // A driver reload sets the counter back, which wraps the difference; garbage makes it absurd too.
  const std::uint64_t gained = counter - std::exchange(millijoules_, counter).value_or(counter);
  const base::Microjoules most = base::energy(kAbsurdPower, elapsed + std::chrono::seconds(1));
  return base::Microjoules{gained <= most.count / 1000 ? gained * 1000 : 0};
}

}  // namespace submeter::nvml
