#include "bench/peak_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <utility>

#include "base/error.h"

namespace kiln::bench {
namespace {

int64_t ResidentBytes(std::string_view field, const std::string& process = "self") {
  const std::string path = fmt::format("/proc/{}/status", process);
  std::ifstream status(path);
  for (std::string word; status >> word;) {
    if (int64_t kib = 0; word == field && status >> kib) return kib * 1024;
  }
  throw Error(ErrorKind::kUnavailable, fmt::format("{} has no line \"{}\"", path, field));
}

}  // namespace

int64_t AnonymousBytes() { return ResidentBytes("RssAnon:"); }

int64_t AnonymousBytesOf(pid_t process) { return ResidentBytes("RssAnon:", std::to_string(process)); }

// A file in /dev/shm counts as shared memory.
int64_t MappedBytes() { return ResidentBytes("RssFile:") + ResidentBytes("RssShmem:"); }

int64_t DataBytesOf(pid_t process) { return ResidentBytes("VmData:", std::to_string(process)); }

int64_t PeakBytesOf(pid_t process) { return ResidentBytes("VmHWM:", std::to_string(process)); }

int64_t ForgetPeakBytesOf(pid_t process) {
  std::ofstream(fmt::format("/proc/{}/clear_refs", process)) << "5";  // As proc(5) has it.
  return PeakBytesOf(process);
}

PeakWatch::PeakWatch(std::function<int64_t()> measure)
    : measure_(std::move(measure)), baseline_(measure_()), poller_([this](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) peak_ = PeakGrowth();
      }) {}

int64_t PeakWatch::PeakGrowth() const { return std::max(peak_.load(), Growth()); }

}  // namespace kiln::bench
