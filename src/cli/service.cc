#include "cli/service.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/log.h"
#include "cli/common_flags.h"
#include "server/version.h"

namespace kiln::cli {
namespace {

// The usual soft limit of 1,024 would let clients take the descriptors that the store needs.
void RaiseFileLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Service::Service(const Arguments& arguments) : options_(StoreOptionsOf(arguments)) {
  const std::optional<server::Address> address = server::Address::Parse(*arguments.Text("listen"));
  if (!address) arguments.Reject("listen", "an address such as 127.0.0.1:9490");
  const uint64_t query_memory_bytes = QueryMemoryOf(arguments);
  const compute::Hardware hardware = compute::ChooseHardware(DeviceOf(arguments));
  LogInfo(fmt::format("Kiln {}; {}", server::Version(), hardware.explanation));
  options_.accelerator = hardware.accelerator;

  RaiseFileLimit();
  api_.emplace(server::ApiOptions{.backend = has_gpu() ? "cuda" : "cpu", .query_memory_bytes_max = query_memory_bytes});
  try {
    http_.emplace(*address, [this](const server::Request& request) { return api_->Handle(request); });
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}; choose another address with --listen", error.what()));
  }
}

storage::Store& Service::Open(const std::filesystem::path& directory) {
  const Stopwatch opening;
  options_.directory = directory;
  const storage::Status status = store_.emplace(options_).status();
  LogInfo(fmt::format("opened {} in {:.2f} s: {} series, {} blocks", directory.string(), opening.Seconds(),
                      status.series, status.blocks));
  return *store_;
}

void Service::Ready() {
  api_->Attach(*store_);
  LogInfo("listening on " + url());
}

}  // namespace kiln::cli
