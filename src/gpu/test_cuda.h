#pragma once

#include <set>
#include <string>

// For tests: a program that links kiln_cuda_testing calls a stand-in for CUDA's runtime. It shows kFakeCards cards,
// whose memory is zeroed RAM and whose kernels do nothing, and notes which card each call goes to. Thread-safe.
namespace kiln::gpu {

inline constexpr int kFakeCards = 4;

struct FakeCudaRecord {
  std::set<int> cards_called;  // The real one makes a context on each.
  std::set<int> cards_launched_on;
  // The calls that were given a stream, an event, a pool or memory of another card than the one in use.
  std::set<std::string> misdirected;
  size_t live_objects = 0;
};

// Of the calls since the last time.
FakeCudaRecord TakeFakeCudaRecord();

// Every call to the card fails from now on, as after a bad kernel.
void BreakFakeCard(int card);

}  // namespace kiln::gpu
