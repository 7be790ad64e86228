#include "storage/faulty_env.h"

#include <set>

#include "base/error.h"

namespace kiln::storage {
namespace {

class CopyOfFile : public MappedFile {
 public:
  explicit CopyOfFile(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {}
  std::string_view bytes() const override { return {bytes_.data(), bytes_.size()}; }
  void SetResident(bool /*resident*/) const override {}

 private:
  std::vector<char> bytes_;
};

}  // namespace

class FaultyEnv::Writer : public WritableFile {
 public:
  Writer(FaultyEnv& env, std::shared_ptr<File> file) : env_(env), file_(std::move(file)) {}

  void Append(std::string_view bytes) override {
    for (const std::string_view half : {bytes.substr(0, bytes.size() / 2), bytes.substr(bytes.size() / 2)}) {
      const auto lock = env_.BeginChange();
      file_->bytes.append(half);
    }
  }

  void Sync() override {
    const auto lock = env_.BeginChange();
    file_->synced = file_->bytes.size();
  }

 private:
  FaultyEnv& env_;
  std::shared_ptr<File> file_;
};

void FaultyEnv::FailOperations(uint64_t first, uint64_t count) {
  const std::lock_guard lock(mutex_);
  operations_ = 0;
  first_failing_ = first;
  failing_ = count;
}

bool FaultyEnv::has_failed() const {
  const std::lock_guard lock(mutex_);
  return operations_ > first_failing_;
}

std::unique_lock<std::mutex> FaultyEnv::BeginChange() {
  std::unique_lock lock(mutex_);
  const uint64_t number = operations_++;
  if (number >= first_failing_ && number - first_failing_ < failing_) {
    throw Error(ErrorKind::kUnavailable, "a planted fault");
  }
  return lock;
}

void FaultyEnv::CutPower(std::mt19937_64& random) {
  const std::lock_guard lock(mutex_);
  std::set<Path> paths;
  for (const Names* names : {&names_, &synced_names_}) {
    for (const auto& [path, file] : *names) paths.insert(path);
  }
  Names left;
  for (const Path& path : paths) {
    const Names& side = random() % 2 == 0 ? names_ : synced_names_;
    if (!side.contains(path)) continue;
    File file = *side.at(path);
    file.bytes.resize(file.synced + random() % (file.bytes.size() - file.synced + 1));
    if (file.bytes.size() > file.synced && random() % 2 == 0) {
      file.bytes[file.synced + random() % (file.bytes.size() - file.synced)] ^= 1;
    }
    left[path] = std::make_shared<File>(file.bytes, file.bytes.size());
  }
  names_ = synced_names_ = left;
  first_failing_ = UINT64_MAX;
}

std::unique_ptr<WritableFile> FaultyEnv::Create(const Path& path) {
  const auto lock = BeginChange();
  return std::make_unique<Writer>(*this, names_[path] = std::make_shared<File>());
}

std::unique_ptr<MappedFile> FaultyEnv::Map(const Path& path) {
  const std::lock_guard lock(mutex_);
  return std::make_unique<CopyOfFile>(names_.at(path)->bytes);
}

std::unique_ptr<FileLock> FaultyEnv::TryLock(const Path& /*path*/, bool /*shared*/) {
  return std::make_unique<FileLock>();
}

bool FaultyEnv::Exists(const Path& path) {
  const std::lock_guard lock(mutex_);
  return names_.contains(path);
}

std::vector<std::string> FaultyEnv::List(const Path& directory) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [path, file] : names_) {
    if (path.parent_path() == directory) names.push_back(path.filename());
  }
  return names;
}

void FaultyEnv::CreateDirectory(const Path& /*directory*/) { BeginChange(); }

void FaultyEnv::SyncDirectory(const Path& directory) {
  const auto lock = BeginChange();
  std::erase_if(synced_names_, [&](const auto& entry) { return entry.first.parent_path() == directory; });
  for (const auto& [path, file] : names_) {
    if (path.parent_path() == directory) synced_names_[path] = file;
  }
}

void FaultyEnv::Rename(const Path& from, const Path& to) {
  const auto lock = BeginChange();
  names_[to] = names_.at(from);
  names_.erase(from);
}

void FaultyEnv::Truncate(const Path& path, uint64_t bytes) {
  const auto lock = BeginChange();
  names_.at(path)->bytes.resize(bytes);
  names_.at(path)->synced = bytes;
}

void FaultyEnv::Remove(const Path& path) {
  const auto lock = BeginChange();
  names_.erase(path);
}

}  // namespace kiln::storage
