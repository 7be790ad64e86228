#include "agent/footprint.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace kiln::agent {
namespace {

template <typename T>
T* AtAddress(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): the loader gives addresses as numbers.
}

// If the loader has written into an object's code, the file no longer has what its pages hold.
bool HasPatchedCode(const dl_phdr_info& object, const Elf64_Phdr& segment) {
  if (segment.p_type != PT_DYNAMIC) return false;
  for (const auto* entry = AtAddress<const Elf64_Dyn>(object.dlpi_addr + segment.p_vaddr); entry->d_tag != DT_NULL;
       ++entry) {
    if (entry->d_tag == DT_TEXTREL || (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_TEXTREL) != 0)) return true;
  }
  return false;
}

int ReleasePagesOf(dl_phdr_info* object, size_t /*size*/, void* /*context*/) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  if (object->dlpi_addr == getauxval(AT_SYSINFO_EHDR) ||
      std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) { return HasPatchedCode(*object, segment); })) {
    return 0;
  }
  const uintptr_t page = getauxval(AT_PAGESZ);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    const uintptr_t first = (start + page - 1) / page * page;
    const uintptr_t end = (start + segment.p_filesz) / page * page;
    if (first < end) madvise(AtAddress<void>(first), end - first, MADV_DONTNEED);
  }
  return 0;
}

}  // namespace

void ReleaseStartUpPages() { dl_iterate_phdr(ReleasePagesOf, nullptr); }

}  // namespace kiln::agent
