#include "cli/result_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "cli/agent_outlet.h"
#include "cli/client_flags.h"
#include "cli/common_flags.h"
#include "cli/data_source.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

constexpr int kRunsAtOnceMax = 256;
constexpr std::string_view kRunSpoolPrefix = "run-";
constexpr agent::PusherOptions kRunPusherOptions = {.stop_ms = 10 * kSecondMs};

}  // namespace

std::vector<Flag> ResultStoreFlags() {
  std::vector<Flag> flags = {
      {"url", "URL", "A running server, such as http://127.0.0.1:9490", "", {"data"}},
      {"data", "DIR", "A data folder that no server has open; it is created if need be"},
      MovedColdFlag(),
  };
  std::ranges::move(ClientFlags(), std::back_inserter(flags));
  for (const Flag& flag : OutletFlags()) {
    if (flag.name == "bearer-token-file" || flag.name == "ca-file" || flag.name.starts_with("spool")) {
      flags.push_back(flag);
    }
  }
  return flags;
}

ResultStore::ResultStore(const Arguments& arguments) {
  if (arguments.Text("data")) {
    storage::Options options = StoreOptionsOf(arguments);
    options.spills = false;  // Only the server knows its tiers' limits.
    options.warm_bytes = 0;
    store_ = OpenUnlessServed(options);
  } else if (arguments.Text("url")) {
    const OutletOptions options(arguments);
    destination_ = agent::OpenHttpDestination(*options.url, options.http);
    spools_ = options.spool.value_or(DefaultSpoolFor(destination_->name()));
    spool_bytes_ = options.spool_bytes;
    OpenSpool();
    pusher_.emplace(*destination_, *spool_, kRunPusherOptions);
  }
}

void ResultStore::OpenSpool() {
  for (int number = 0; !spool_; ++number) {
    own_spool_ = spools_ / fmt::format("{}{}", kRunSpoolPrefix, number);
    try {
      spool_.emplace(Env::System(), own_spool_, spool_bytes_);
    } catch (const Error& error) {
      if (number < kRunsAtOnceMax) continue;
      PrintMessage(
          fmt::format("{}; without a folder from --spool, an outage of the server may lose samples", error.what()));
      own_spool_.clear();
      spool_.emplace(Env::System(), own_spool_, spool_bytes_);
    }
  }
}

void ResultStore::Write(const Batch& batch) {
  try {
    if (store_) store_->Write(batch);
    if (pusher_) pusher_->Write(batch);
  } catch (const Error& error) {
    has_lost_ = true;
    loss_warning_.Log(fmt::format("samples are lost: {}", error.what()));
  }
}

void ResultStore::SendOtherSpools() {
  if (own_spool_.empty()) return;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(spools_, unreadable)) {
    const std::filesystem::path& folder = entry.path();
    if (folder == own_spool_ || !folder.filename().string().starts_with(kRunSpoolPrefix)) continue;
    try {
      agent::Spool spool(Env::System(), folder, spool_bytes_);
      if (!agent::Pusher(*destination_, spool, kRunPusherOptions).Stop()) return;
    } catch (const Error&) {
      continue;  // A run that still goes on has it.
    }
  }
}

bool ResultStore::Finish() {
  store_.reset();
  if (!pusher_) return !has_lost_;
  if (pusher_->Stop()) SendOtherSpools();
  const agent::Spool::Status left = spool_->status();
  if (left.parcels > left.parcels_in_ram) {
    PrintMessage(fmt::format("samples wait in {}; the next `kiln probe` or `kiln record` with this --url sends them",
                             own_spool_.string()));
  }
  const bool is_whole = left.parcels_in_ram + left.dropped_samples + pusher_->totals().refused_samples == 0;
  if (!is_whole) PrintMessage(fmt::format("not all samples reached {} or the spool", destination_->name()));
  return is_whole && !has_lost_;
}

}  // namespace kiln::cli
