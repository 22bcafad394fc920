// The cards that a scenario can name. docs/simulator.md says which figures were captured from real
// cards and which are inferred.
#pragma once

#include <array>
#include <cstdint>

namespace submeter::sim {

struct Product {
  char key[8];
  char name[32];
  std::uint32_t pci_device_id;
  std::uint32_t pci_subsystem_id;
  int compute_major;
  int compute_minor;
  bool has_mig;
  unsigned total_mib;
  unsigned reserved_mib;
  unsigned unowned_idle_mib;    // used by no process, while no compute process runs
  unsigned unowned_active_mib;  // and while one does
  unsigned context_mib;
  double idle_watts;
  double busy_watts;
  double limit_watts;
  unsigned idle_celsius;
  unsigned busy_celsius;
};

// clang-format off
inline constexpr std::array<Product, 4> kProducts{{
    {"h100", "NVIDIA H100 80GB HBM3", 0x233010DE, 0x16C110DE, 9, 0, true,
     81559, 479, 0, 20, 518, 69.85, 629.45, 700, 41, 59},
    {"h200", "NVIDIA H200", 0x233510DE, 0x18BE10DE, 9, 0, true,
     143771, 614, 0, 20, 518, 77.67, 627.32, 700, 28, 52},
    {"l40s", "NVIDIA L40S", 0x26B910DE, 0x185110DE, 8, 9, false,
     46068, 609, 0, 16, 416, 37, 315, 350, 54, 64},
    {"rtx4080", "NVIDIA GeForce RTX 4080 SUPER", 0x270210DE, 0x51101462, 8, 9, false,
     16376, 434, 244, 259, 240, 25.92, 288, 320, 43, 64},
}};
// clang-format on

// A MIG profile of the H100. Other cards scale its memory by their own.
struct MigProfile {
  int slices;
  unsigned memory_mib;
  unsigned multiprocessors;
};

inline constexpr std::array<MigProfile, 5> kMigProfiles{
    {{1, 9984, 16}, {2, 20096, 32}, {3, 40448, 60}, {4, 40448, 64}, {7, 80896, 132}}};

}  // namespace submeter::sim
