#include "cli/gpu_flags.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "gpu/nccl/library.h"
#include "storage/options.h"

namespace kiln::cli {

std::vector<Flag> GpuFlags() {
  return {{.name = "gpus",
           .value_name = "all|N,...",
           .help = "The GPUs that share the series, as CUDA numbers them; by default only the first",
           .is_list = true},
          {"nccl", "FILE|off", "The library that merges the results of several GPUs; without it the host does",
           gpu::Nccl::kLibrary}};
}

compute::GpuChoice GpuChoiceOf(const Arguments& arguments) {
  compute::GpuChoice choice;
  if (!arguments.Text("gpus")) return choice;
  const std::vector<std::string> items = arguments.List("gpus");
  const auto reject = [&] {
    arguments.Reject("gpus", fmt::format("all, or up to {} numbers of cards, such as 0,2", storage::kPartitionsMax));
  };
  if (items.empty() || items.size() > storage::kPartitionsMax) reject();
  choice.takes_all = items.size() == 1 && items.front() == "all";
  for (size_t i = 0; !choice.takes_all && i < items.size(); ++i) {
    if (!absl::SimpleAtoi(items[i], &choice.cards.emplace_back()) || choice.cards.back() < 0) reject();
  }
  if (arguments.Text("device") == "cpu") throw UsageError("--gpus cannot go with --device cpu");

  choice.nccl = arguments.Text("nccl").value_or(gpu::Nccl::kLibrary);
  if (choice.nccl == "off") choice.nccl.clear();
  if (!choice.nccl.empty()) gpu::KeepNcclOnThisMachine();
  return choice;
}

}  // namespace kiln::cli
