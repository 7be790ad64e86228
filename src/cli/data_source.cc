#include "cli/data_source.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "base/env.h"
#include "base/error.h"
#include "cli/client_flags.h"
#include "cli/common_flags.h"
#include "cli/event_files.h"
#include "cli/scratch_space.h"
#include "server/api.h"
#include "storage/bulk_sink.h"
#include "storage/folder_in_use.h"

namespace kiln::cli {
namespace {

class ServerSource : public DataSource {
 public:
  explicit ServerSource(const Arguments& arguments) : client_(ConnectToUrl(arguments)) {}

  int64_t DefaultTimeMs() override { return Env::System().NowMs(); }
  server::Response Ask(std::string_view path, const server::Fields& parameters) override {
    return client_->PostForm(path, parameters);
  }
  server::Response Download(std::string_view path, const server::Fields& parameters,
                            const server::BodyOutput& output) override {
    return client_->Download(path, parameters, output);
  }

 private:
  std::unique_ptr<server::HttpClient> client_;
};

// A data folder, or files loaded into a temporary one.
class LocalSource : public DataSource {
 public:
  LocalSource(const Arguments& arguments, std::span<const std::string> files) : api_(ApiOptionsOf(arguments)) {
    if (!files.empty()) space_.emplace();  // Before the GPU's driver starts its threads.
    storage::Options options = StoreOptionsOf(arguments);
    options.accelerator = compute::ChooseHardware(DeviceOf(arguments)).accelerator;
    options.warm_bytes = 0;  // One query reads less than the warm tier would.
    options.spills = false;
    if (!files.empty()) {
      const ingest::EventOptions file_options = EventOptionsOf(arguments);
      CheckAnyReadable(files);
      options.directory = scratch_.emplace().path();
      options.cold.clear();
      store_ = std::make_unique<storage::Store>(options);
      Load(files, file_options);
    } else {
      options.read_only = true;
      store_ = OpenUnlessServed(options);
    }
    api_.Attach(*store_);
  }

  int64_t DefaultTimeMs() override {
    const storage::Status status = store_->status();
    const TimeRange times = status.user_times.empty() ? status.times : status.user_times;
    return times.empty() ? Env::System().NowMs() : times.max_ms;
  }
  server::Response Ask(std::string_view path, const server::Fields& parameters) override {
    return api_.Handle({.method = "POST", .path = std::string(path), .body = server::EncodeForm(parameters)});
  }
  server::Response Download(std::string_view path, const server::Fields& parameters,
                            const server::BodyOutput& output) override {
    server::Response response = Ask(path, parameters);
    if (response.stream) std::exchange(response.stream, nullptr)(output);
    return response;
  }
  bool complete() const override { return is_complete_; }

 private:
  void Load(std::span<const std::string> files, const ingest::EventOptions& options) {
    storage::BulkSink sink(*store_);
    const ImportTotals totals = ReadEventFiles(files, options, sink);
    is_complete_ = totals.ok();
    if (!is_complete_ && totals.events == 0) throw Error(ErrorKind::kBadInput, "there is nothing to query");
    sink.Finish();
  }

  std::optional<ScratchSpace> space_;
  std::optional<TemporaryDirectory> scratch_;
  std::unique_ptr<storage::Store> store_;
  server::Api api_;
  bool is_complete_ = true;
};

}  // namespace

std::unique_ptr<server::HttpClient> ConnectToUrl(const Arguments& arguments) {
  net::HttpOptions options = ClientOptionsOf(arguments);
  try {
    return std::make_unique<server::HttpClient>(*arguments.Text("url"), std::move(options));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    throw UsageError(fmt::format("--url: {}", error.what()));  // Which hides a password.
  }
}

std::unique_ptr<storage::Store> OpenUnlessServed(const storage::Options& options) {
  if (std::filesystem::is_regular_file(options.directory)) {
    throw Error(ErrorKind::kBadInput, fmt::format("--data takes a data folder, and {} is a file; `kiln query` and "
                                                  "`kiln doctor` read files with --file",
                                                  options.directory.string()));
  }
  try {
    return std::make_unique<storage::Store>(options);
  } catch (const storage::FolderInUse& error) {
    throw Error(error.kind(), fmt::format("{}; if that is a server, use --url", error.what()));
  }
}

std::unique_ptr<DataSource> DataSource::Open(const Arguments& arguments, std::vector<std::string> files) {
  if (arguments.Text("url")) return std::make_unique<ServerSource>(arguments);
  if (files.empty() && arguments.Text("file")) files = {*arguments.Text("file")};
  if (arguments.Text("data") || !files.empty()) return std::make_unique<LocalSource>(arguments, files);
  throw UsageError("give one of --url, --data or --file");
}

}  // namespace kiln::cli
