#pragma once

#include <nvml.h>

#include <optional>
#include <string>

// The cards of the stand-in NVML, as gpu/test_nvml.h describes them. Thread-safe.
namespace kiln::fake_nvml {

// A card, or one of its GPU instances.
struct Device {
  unsigned card = 0;
  std::optional<unsigned> instance;
};

// In place of the file that KILN_FAKE_NVML names.
void UseFile(const std::string& path);

// Waits while the key is `stuck`. A key with no line and no default is not supported.
nvmlReturn_t ReadText(const Device& device, const std::string& key, std::string& text);
void AppendLines(const std::string& lines);

struct Xid {
  unsigned card = 0;
  unsigned code = 0;
};
// They are numbered from 0, in the order of their lines.
size_t XidCount();
Xid XidAt(size_t number);

}  // namespace kiln::fake_nvml
