#include "gpu/nvml.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace kiln::gpu {
namespace {

// Labels are made of these texts, so anything but printable ASCII is replaced.
std::string PrintableText(const char* text, size_t bytes_max) {
  std::string printable(text, strnlen(text, bytes_max));
  std::ranges::replace_if(printable, [](char c) { return c < ' ' || c > '~'; }, '?');
  return printable;
}

template <typename Function, typename... Handle>
std::string TextFrom(const Function& function, Handle... handle) {
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> text{};
  return function(handle..., text.data(), text.size()) == NVML_SUCCESS ? PrintableText(text.data(), text.size()) : "";
}

}  // namespace

std::shared_ptr<const Nvml> Nvml::Open(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) throw Error(ErrorKind::kUnavailable, fmt::format("no NVIDIA driver was found: {}", dlerror()));
  std::shared_ptr<const Nvml> nvml(new Nvml(handle));
  nvml->Check(nvml->init(), "use the NVIDIA driver");
  return nvml;
}

void* Nvml::Find(const char* name, const char* older) const {
  void* address = dlsym(library_, name);
  return address != nullptr || older == nullptr ? address : dlsym(library_, older);
}

std::string Nvml::Describe(nvmlReturn_t status) const {
  const auto describe = reinterpret_cast<decltype(&nvmlErrorString)>(Find("nvmlErrorString"));
  const char* text = describe == nullptr ? nullptr : describe(status);
  return text != nullptr ? text : fmt::format("NVML error {}", static_cast<int>(status));
}

void Nvml::Check(nvmlReturn_t status, std::string_view action) const {
  if (status != NVML_SUCCESS) {
    throw Error(ErrorKind::kUnavailable, fmt::format("cannot {}: {}", action, Describe(status)));
  }
}

unsigned Nvml::CardCount() const {
  unsigned count = 0;
  Check(get_count(&count), "count the GPUs");
  return count;
}

nvmlDevice_t Nvml::Card(unsigned index) const {
  nvmlDevice_t card = nullptr;
  Check(get_handle_by_index(index, &card), fmt::format("open GPU {}", index));
  return card;
}

CardIdentity Nvml::Identify(unsigned index, nvmlDevice_t card) const {
  CardIdentity identity{.index = index, .uuid = TextFrom(get_uuid, card), .model = TextFrom(get_name, card)};
  if (nvmlPciInfo_t pci{}; get_pci_info(card, &pci) == NVML_SUCCESS) {
    identity.bus_id = PrintableText(pci.busId, sizeof pci.busId);
    if (identity.bus_id.empty()) identity.bus_id = PrintableText(pci.busIdLegacy, sizeof pci.busIdLegacy);
  }
  unsigned minor = 0;
  identity.device = fmt::format("nvidia{}", get_minor_number(card, &minor) == NVML_SUCCESS ? minor : index);
  return identity;
}

std::string Nvml::DriverVersion() const { return TextFrom(get_driver_version); }

}  // namespace kiln::gpu
