#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/error.h"

namespace kiln::gpu {

// The GPU cannot do some work, which the CPU may then do instead.
class DeviceError : public Error {
 public:
  explicit DeviceError(const std::string& message) : Error(ErrorKind::kUnavailable, message) {}
};

// Owns memory on a device, which the host must not dereference. It is freed once no copy to it is under way, so drop
// it only when no kernel reads it any more. It keeps the device alive.
using DeviceWords = std::shared_ptr<uint64_t>;

struct WordRange {
  uint32_t begin = 0;
  uint32_t count = 0;
};

// The memory of one GPU, as storage sees it. Thread-safe. A failure throws DeviceError.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual uint64_t memory_bytes() const = 0;

  // True once an error has made the device useless for the rest of the process. Its memory can still be dropped.
  virtual bool is_lost() const = 0;
  // The calls that have failed so far, in queries too, up to the one that lost the device.
  virtual uint64_t failures() const = 0;

  virtual DeviceWords Allocate(size_t words) = 0;
  // RAM that the device can read without help from the CPU, or null if there is none to spare.
  virtual std::shared_ptr<void> BorrowPinned(size_t bytes) = 0;
  // For blocks. Returns when the words have arrived, and does not hold up Patch.
  virtual void Upload(std::span<const uint64_t> words, uint64_t* destination) = 0;
  // For the head. Starts copying `ranges` of `source` to the same places in `destination`. The source may change on
  // return. Patches land in the order of the calls. If it throws, some of the words may be missing. If it fails after
  // it has returned, the device is lost, and no query that began later can fetch a result from it.
  virtual void Patch(const uint64_t* source, std::span<const WordRange> ranges, uint64_t* destination) = 0;
};

}  // namespace kiln::gpu
