#include "gpu/nccl/library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>

#include "base/error.h"

namespace kiln::gpu {

std::shared_ptr<const Nccl> Nccl::Open(const std::string& library) {
  KeepNcclOnThisMachine();
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) throw Error(ErrorKind::kUnavailable, fmt::format("NCCL was not found: {}", dlerror()));
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function == nullptr) throw Error(ErrorKind::kUnavailable, fmt::format("{} has no {}", library, name));
  };

  const auto nccl = std::make_shared<Nccl>();
  Result (*get_version)(int* code) = nullptr;
  find(get_version, "ncclGetVersion");
  if (int code = 0; get_version(&code) == kSuccess && code >= kVersionMin) {
    nccl->version = fmt::format("{}.{}.{}", code / 10'000, code / 100 % 100, code % 100);
  } else {
    throw Error(ErrorKind::kUnavailable, fmt::format("{} is older than NCCL 2.17", library));
  }
  find(nccl->get_unique_id, "ncclGetUniqueId");
  find(nccl->init_rank, "ncclCommInitRankConfig");
  find(nccl->get_async_error, "ncclCommGetAsyncError");
  find(nccl->abort, "ncclCommAbort");
  find(nccl->group_start, "ncclGroupStart");
  find(nccl->group_end, "ncclGroupEnd");
  find(nccl->send, "ncclSend");
  find(nccl->receive, "ncclRecv");
  find(nccl->get_error_string, "ncclGetErrorString");
  find(nccl->get_last_error, "ncclGetLastError");
  return nccl;
}

void Nccl::Check(Result result, std::string_view call) const {
  if (result == kSuccess || result == kInProgress) return;
  const char* const detail = get_last_error(nullptr);
  throw Error(ErrorKind::kUnavailable,
              fmt::format("NCCL failed in {}: {}{}", call, get_error_string(result),
                          detail != nullptr && *detail != '\0' ? fmt::format(" ({})", detail) : ""));
}

void KeepNcclOnThisMachine() {
  setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  setenv("NCCL_IB_DISABLE", "1", /*replace=*/0);
}

}  // namespace kiln::gpu
