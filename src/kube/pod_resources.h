#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/container_name.h"
#include "base/result.h"

namespace submeter::kube {

// A container that the kubelet gave GPUs to.
struct Holding {
  base::ContainerName name;
  std::vector<std::string> device_keys;  // see kube/device_id.h

  bool operator==(const Holding&) const = default;
};

// Asks the kubelet's pod-resources socket, over one connection that is made again only after a failure.
// For one thread.
class PodResourcesClient {
 public:
  explicit PodResourcesClient(std::string socket_path);
  ~PodResourcesClient();

  // Blocks for at most 5 s.
  base::Result<std::vector<Holding>> list();

 private:
  struct Channel;

  std::string socket_path_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace submeter::kube
