#include "objects/s3_store.h"

#include <absl/base/no_destructor.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "objects/s3_requests.h"

namespace kiln::objects {
namespace {

using Upload = std::shared_ptr<arrow::io::OutputStream>;

constexpr double kSilenceSecondsMax = 5;  // While connecting, or in a transfer of any length.
constexpr int64_t kRetriesMax = 3;
constexpr int64_t kFirstRetryDelayMs = 50;
constexpr std::chrono::seconds kOutagePause(1);
constexpr char kUnwritten = '\xA7';  // Any byte that seldom ends a range.
constexpr std::string_view kCurlTimedOut = "curlCode: 28,";

// Decides on retries, and so is the first to learn that the server is out of reach.
class OutageWatch : public arrow::fs::S3RetryStrategy {
 public:
  bool ShouldRetry(const AWSErrorDetail& error, int64_t attempted_retries) override {
    if (!error.should_retry || Cause()) return false;
    // libcurl takes twice the limit to see that an upload has stalled, so a second wait would be too long.
    if (attempted_retries < kRetriesMax && !error.message.starts_with(kCurlTimedOut)) return true;
    const std::lock_guard lock(mutex_);
    cause_ = error.message;
    pause_end_ = std::chrono::steady_clock::now() + kOutagePause;
    return false;
  }

  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/, int64_t attempted_retries) override {
    return kFirstRetryDelayMs << attempted_retries;
  }

  // Set if a request has just run out of retries.
  std::optional<std::string> Cause() const {
    const std::lock_guard lock(mutex_);
    return std::chrono::steady_clock::now() < pause_end_ ? std::optional(cause_) : std::nullopt;
  }

 private:
  mutable std::mutex mutex_;
  std::string cause_;
  std::chrono::steady_clock::time_point pause_end_;
};

// The threads that are started meanwhile take no signals, which the program may want to wait for.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

const char* CertificateBundle() {
  const char* bundle = std::getenv("AWS_CA_BUNDLE");
  return bundle == nullptr || *bundle == '\0' ? SystemCertificates() : bundle;
}

arrow::Result<std::shared_ptr<arrow::fs::S3FileSystem>> MakeClient(const S3Location& location,
                                                                   std::shared_ptr<OutageWatch> watch) {
  static std::mutex starting;
  const std::lock_guard lock(starting);
  const SignalsBlocked blocked;
  const bool is_first = !arrow::fs::IsS3Initialized();
  if (is_first) {
    arrow::fs::S3GlobalOptions global = arrow::fs::S3GlobalOptions::Defaults();
    // The SDK logs to standard output, where results go.
    if (std::getenv("ARROW_S3_LOG_LEVEL") == nullptr) global.log_level = arrow::fs::S3LogLevel::Off;
    ARROW_RETURN_NOT_OK(arrow::fs::InitializeS3(global));
  }

  // Not FromUri, which asks AWS for the region.
  arrow::fs::S3Options options = arrow::fs::S3Options::Defaults();
  options.endpoint_override = location.endpoint;
  options.region = location.region;
  if (!location.scheme.empty()) options.scheme = location.scheme;
  options.connect_timeout = options.request_timeout = kSilenceSecondsMax;
  options.retry_strategy = std::move(watch);
  options.background_writes = false;  // So that an upload holds one part in memory.
  options.allow_delayed_open = true;  // So that a small object is one request.
  if (const char* bundle = CertificateBundle()) options.tls_ca_file_path = bundle;
  auto client = arrow::fs::S3FileSystem::Make(options);
  // Only now, so that it runs before the destructors of the statics that a client needs.
  if (is_first) KILN_CHECK(std::atexit([] { std::ignore = arrow::fs::FinalizeS3(); }) == 0);
  return client;
}

class S3Store : public ObjectStore {
 public:
  explicit S3Store(S3Location location) : location_(std::move(location)) {}

  ~S3Store() override {
    static std::mutex mutex;
    static absl::NoDestructor<std::vector<Upload>> never_destroyed;
    const std::lock_guard lock(mutex);
    never_destroyed->insert(never_destroyed->end(), unaborted_.begin(), unaborted_.end());
  }

  std::string NameOf(std::string_view key) const override { return std::string(kS3Scheme) + location_.PathOf(key); }
  std::optional<std::filesystem::path> PathOf(std::string_view /*key*/) const override { return std::nullopt; }

  std::unique_ptr<ObjectWriter> Create(std::string_view key) override {
    AbortLeftOvers();
    auto upload = Client("write", key).OpenOutputStream(location_.PathOf(key));
    Require(upload.status(), "write", key);
    return std::make_unique<Writer>(*this, key, *std::move(upload));
  }

  std::string Read(std::string_view key, uint64_t offset, uint64_t bytes) override {
    if (bytes == 0) return {};
    std::string result(bytes, kUnwritten);
    // With a size, Arrow does not ask the server for one.
    arrow::fs::FileInfo info(location_.PathOf(key), arrow::fs::FileType::File);
    info.set_size(static_cast<int64_t>(offset + bytes));
    const auto file = Client("read", key).OpenInputFile(info);
    Require(file.status(), "read", key);
    const auto count = (*file)->ReadAt(static_cast<int64_t>(offset), static_cast<int64_t>(bytes), result.data());
    // Arrow counts the whole range as read, even if the object ends inside it.
    if (count.ok() && result.back() != kUnwritten) return result;

    // Arrow's errors differ only in their words, so the server is asked whether the object is to blame.
    const auto size = Measure(key);
    Require(size.status(), "read", key);
    if (!*size) throw Error(ErrorKind::kCorrupt, fmt::format("{} is missing", NameOf(key)));
    if (**size < offset + bytes) {
      throw Error(ErrorKind::kCorrupt, fmt::format("{} is damaged: it ends too soon", NameOf(key)));
    }
    Require(count.status(), "read", key);
    return result;
  }

  std::optional<uint64_t> SizeOf(std::string_view key) override {
    Client("look for", key);
    const auto size = Measure(key);
    Require(size.status(), "look for", key);
    return *size;
  }

  void Remove(std::string_view key) override {
    AbortLeftOvers();
    const arrow::Status status = Client("remove", key).DeleteFile(location_.PathOf(key));
    if (status.ok()) return;
    const auto size = Measure(key);
    Require(size.status(), "remove", key);
    if (*size) Require(status, "remove", key);
  }

  void Put(std::string_view key, std::string_view bytes) override {
    Request("write", key, [&](S3Requests& requests) { return requests.Put(key, bytes, /*only_if_absent=*/false); });
  }

  bool CreateIfAbsent(std::string_view key, std::string_view bytes) override {
    return Request("write", key,
                   [&](S3Requests& requests) { return requests.Put(key, bytes, /*only_if_absent=*/true); });
  }

  std::optional<std::string> ReadWhole(std::string_view key) override {
    return Request("read", key, [&](S3Requests& requests) { return requests.Get(key); });
  }

  std::vector<std::string> List(std::string_view folder, size_t depth) override {
    const std::string prefix = folder.empty() ? "" : std::string(folder) + '/';
    std::vector<std::string> keys =
        Request("list", prefix, [&](S3Requests& requests) { return requests.List(prefix); });
    // Arrow leaves empty objects that stand for folders.
    std::erase_if(keys, [&](std::string_view key) {
      return key.empty() || key.ends_with('/') ||
             std::cmp_not_equal(std::ranges::count(key.substr(prefix.size()), '/'), depth);
    });
    std::ranges::sort(keys);
    return keys;
  }

 private:
  class Writer : public ObjectWriter {
   public:
    Writer(S3Store& store, std::string_view key, Upload upload)
        : store_(store), key_(key), upload_(std::move(upload)) {}
    ~Writer() override { store_.Abort(std::move(upload_)); }

    void Append(std::string_view bytes) override { store_.Require(upload_->Write(bytes), "write", key_); }
    void Finish() override { store_.Require(upload_->Close(), "write", key_); }

   private:
    S3Store& store_;
    std::string key_;
    Upload upload_;
  };

  [[noreturn]] void Fail(std::string_view action, std::string_view key, std::string_view cause) const {
    throw Error(ErrorKind::kUnavailable,
                fmt::format("cannot {} {}{}{}: {}", action, NameOf(key), location_.endpoint.empty() ? "" : " at ",
                            location_.endpoint, cause));
  }

  void Require(const arrow::Status& status, std::string_view action, std::string_view key) const {
    if (status.ok()) return;
    // Arrow's own words before this repeat the key.
    const size_t start = status.message().rfind("AWS Error");
    std::string cause = status.message().substr(start == std::string::npos ? 0 : start);
    // The answer to a HEAD request has no room for a reason.
    if (RE2::PartialMatch(cause, "ACCESS_DENIED|ACCESS_KEY|SIGNATURE")) cause += " (check the credentials)";
    Fail(action, key, cause);
  }

  // Throws during an outage.
  arrow::fs::FileSystem& Client(std::string_view action, std::string_view key) {
    if (const auto cause = watch_->Cause()) Fail(action, key, *cause);
    const std::lock_guard lock(mutex_);
    if (!client_) {
      auto client = MakeClient(location_, watch_);
      Require(client.status(), action, key);
      client_ = *std::move(client);
    }
    return *client_;
  }

  template <typename Make>
  std::invoke_result_t<Make, S3Requests&> Request(std::string_view action, std::string_view key, Make&& make) {
    Client(action, key);
    std::call_once(requests_made_, [this] {
      const SignalsBlocked blocked;
      requests_.emplace(location_, kSilenceSecondsMax, CertificateBundle());
    });
    try {
      return make(*requests_);
    } catch (const Error& error) {
      Fail(action, key, error.what());
    }
  }

  // Call Client first. Empty only if the bucket is there, and the object is not.
  arrow::Result<std::optional<uint64_t>> Measure(std::string_view key) {
    if (const auto cause = watch_->Cause()) return arrow::Status::IOError(*cause);
    ARROW_ASSIGN_OR_RAISE(const arrow::fs::FileInfo object, client_->GetFileInfo(location_.PathOf(key)));
    if (object.IsFile()) return std::optional<uint64_t>(object.size());
    // Credentials that hold only for the prefix may not ask this, and a refusal too shows that the bucket is there.
    const auto bucket = client_->GetFileInfo(location_.bucket);
    if (!bucket.ok() && watch_->Cause()) return bucket.status();
    if (bucket.ok() && !bucket->IsDirectory()) return arrow::Status::IOError("the bucket does not exist");
    return std::optional<uint64_t>();
  }

  // Arrow completes an open upload when it is destroyed, which would show half an object. So one that cannot be
  // aborted during an outage is kept.
  void Abort(Upload upload) {
    if (upload->Abort().ok() || !watch_->Cause()) return;
    const std::lock_guard lock(mutex_);
    unaborted_.push_back(std::move(upload));
  }

  void AbortLeftOvers() {
    if (watch_->Cause()) return;
    std::unique_lock lock(mutex_);
    std::vector<Upload> uploads = std::exchange(unaborted_, {});
    lock.unlock();
    for (Upload& upload : uploads) Abort(std::move(upload));
  }

  const S3Location location_;
  const std::shared_ptr<OutageWatch> watch_ = std::make_shared<OutageWatch>();
  std::mutex mutex_;
  std::shared_ptr<arrow::fs::FileSystem> client_;  // Set once.
  std::vector<Upload> unaborted_;
  std::once_flag requests_made_;
  std::optional<S3Requests> requests_;
};

}  // namespace

std::unique_ptr<ObjectStore> OpenS3Store(S3Location location) { return std::make_unique<S3Store>(std::move(location)); }

}  // namespace kiln::objects
