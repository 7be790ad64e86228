#include "objects/test_minio.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "objects/object_store.h"

namespace kiln::objects {
namespace {

constexpr int kPortAttempts = 5;
constexpr const char* kUser = "kiln-test";
constexpr const char* kPassword = "kiln-test-password";

// MinIO keeps each object and each upload as a folder with a file of this name. Any may vanish meanwhile.
void FindObjectFolders(const std::filesystem::path& folder, std::vector<std::filesystem::path>& found) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().filename() == "xl.meta") found.push_back(folder);
    if (entry.is_directory(ignored)) FindObjectFolders(entry.path(), found);
  }
}

}  // namespace

Minio::Minio() {
  setenv("AWS_ACCESS_KEY_ID", kUser, 1);
  setenv("AWS_SECRET_ACCESS_KEY", kPassword, 1);
  setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
  for (const char* name : {"AWS_SESSION_TOKEN", "AWS_PROFILE"}) unsetenv(name);
  Env::System().CreateDirectory(directory_.path() / "data" / kBucket);
  for (int attempt = 0; attempt < kPortAttempts; ++attempt) {
    address_ = fmt::format("127.0.0.1:{}", FreeLoopbackPort());
    if (Start()) return;
  }
  throw Error(ErrorKind::kInternal, "MinIO found no free port");
}

bool Minio::Start() {
  const std::vector<std::string> words = {PeerProgram("minio"), "server", directory_.path() / "data", "--address",
                                          address_};
  // MINIO_CI_CD lets it use the system's disk, and keeps its buffers small.
  process_.emplace(
      words, ChildProcess::Options{.environment = {"HOME=" + directory_.path().string(),
                                                   fmt::format("MINIO_ROOT_USER={}", kUser),
                                                   fmt::format("MINIO_ROOT_PASSWORD={}", kPassword), "MINIO_UPDATE=off",
                                                   "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=1"}});
  const auto log = [this] { return process_->Output() + process_->Errors(); };
  const auto serves = [&] {
    return log().find("API: http://" + address_) != std::string::npos &&
           !OpenObjectStore(Env::System(), Location())->SizeOf("absent");
  };
  if (Eventually([&] { return !process_->Running() || serves(); }) && process_->Running()) return true;
  if (log().find("already in use") != std::string::npos) return false;
  throw Error(ErrorKind::kInternal, "MinIO did not start: " + log());
}

std::string Minio::Location(std::string_view prefix) const {
  return fmt::format("s3://{}/{}?endpoint_override={}&region=us-east-1&scheme=http", kBucket, prefix, address_);
}

void Minio::Stop() { process_.reset(); }

void Minio::Freeze() {
  process_->Signal(SIGSTOP);
  siginfo_t stopped = {};
  KILN_CHECK(waitid(P_PID, process_->pid(), &stopped, WSTOPPED) == 0);
}

void Minio::Resume() {
  if (process_) {
    process_->Signal(SIGCONT);
  } else {
    // Another test's connection may have the port for a moment.
    KILN_CHECK(Eventually([this] { return Start(); }));
  }
}

std::vector<std::string> Minio::Keys() const {
  const std::filesystem::path bucket = directory_.path() / "data" / kBucket;
  std::vector<std::filesystem::path> folders;
  FindObjectFolders(bucket, folders);
  std::vector<std::string> keys;
  for (const auto& folder : folders) {
    if (!folder.native().ends_with("__XLDIR__")) keys.push_back(folder.lexically_relative(bucket));
  }
  std::ranges::sort(keys);
  return keys;
}

size_t Minio::UnfinishedUploads() const {
  std::vector<std::filesystem::path> folders;
  FindObjectFolders(directory_.path() / "data/.minio.sys/multipart", folders);
  return folders.size();
}

}  // namespace kiln::objects
