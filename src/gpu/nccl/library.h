#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace kiln::gpu {

// The few calls of nccl.h that Kiln makes, from a library that is loaded at run time.
struct Nccl {
  static constexpr const char* kLibrary = "libnccl.so.2";
  static constexpr int kVersionMin = 21700;

  using Result = int;
  static constexpr Result kSuccess = 0;
  static constexpr Result kInProgress = 7;
  static constexpr int kUint8 = 1;

  using Communicator = void*;
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  // As kVersionMin has it. Later versions only append fields, and give those their defaults.
  struct Config {
    size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = kVersionMin;
    int blocking = 0;
    int cga_cluster_size = INT_MIN;
    int min_ctas = INT_MIN;
    int max_ctas = INT_MIN;
    const char* net_name = nullptr;
  };

  // Throws kUnavailable, saying why, if the library is missing or too old. It is never unloaded.
  static std::shared_ptr<const Nccl> Open(const std::string& library);

  // Throws kUnavailable, naming the call and the cause, unless it has succeeded or is in progress.
  void Check(Result result, std::string_view call) const;

  std::string version;  // Such as "2.28.9".
  Result (*get_unique_id)(UniqueId* id) = nullptr;
  Result (*init_rank)(Communicator* made, int ranks, UniqueId id, int rank, Config* config) = nullptr;
  Result (*get_async_error)(Communicator communicator, Result* state) = nullptr;
  Result (*abort)(Communicator communicator) = nullptr;
  Result (*group_start)() = nullptr;
  Result (*group_end)() = nullptr;
  Result (*send)(const void* from, size_t count, int type, int peer, Communicator communicator, void* stream) = nullptr;
  Result (*receive)(void* to, size_t count, int type, int peer, Communicator communicator, void* stream) = nullptr;
  const char* (*get_error_string)(Result result) = nullptr;
  const char* (*get_last_error)(Communicator communicator) = nullptr;
};

// NCCL's ranks meet through sockets even within a process. Unless the environment says otherwise, this keeps those on
// the loopback interface. It sets variables, so call it before other threads may read any.
void KeepNcclOnThisMachine();

}  // namespace kiln::gpu
