#include "base/faulty_env.h"

#include <algorithm>
#include <array>
#include <set>
#include <system_error>

#include "base/error.h"

namespace kiln {
namespace {

class CopyOfFile : public MappedFile {
 public:
  explicit CopyOfFile(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {}
  std::string_view bytes() const override { return {bytes_.data(), bytes_.size()}; }
  void SetResident(bool /*resident*/) const override {}

 private:
  std::vector<char> bytes_;
};

[[noreturn]] void Refuse(const Env::Path& path, const std::string& cause) {
  throw Error(ErrorKind::kUnavailable, "cannot use " + path.string() + ": " + cause);
}

[[noreturn]] void Refuse(const Env::Path& path, int error) { Refuse(path, std::system_category().message(error)); }

std::vector<std::string> NamesAlong(const Env::Path& path) {
  std::vector<std::string> names;
  for (const Env::Path& part : path) {
    const std::string& name = part.native();
    if (name == "..") {
      if (!names.empty()) names.pop_back();
    } else if (!name.empty() && name != "/" && name != ".") {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace

struct FaultyEnv::Node {
  using Names = std::map<std::string, NodePointer>;

  static NodePointer Folder() { return std::make_shared<Node>(Node{.is_folder = true}); }

  // `files` has those that were met already, under another name.
  NodePointer AfterPowerCut(std::mt19937_64& random, std::map<const Node*, NodePointer>& files) const {
    if (!is_folder) {
      NodePointer& left = files[this];
      if (left) return left;
      left = std::make_shared<Node>(*this);
      left->synced = synced + random() % (bytes.size() - synced + 1);
      left->bytes.resize(left->synced);
      if (left->synced > synced && random() % 2 == 0) left->bytes[synced + random() % (left->synced - synced)] ^= 1;
      return left;
    }
    std::set<std::string> all;
    for (const Names* side : {&names, &synced_names}) {
      for (const auto& [name, node] : *side) all.insert(name);
    }
    NodePointer left = Folder();
    for (const std::string& name : all) {
      const Names& side = random() % 2 == 0 ? names : synced_names;
      if (side.contains(name)) left->names[name] = side.at(name)->AfterPowerCut(random, files);
    }
    left->synced_names = left->names;
    return left;
  }

  bool is_folder = false;
  bool was_linked = false;
  std::string bytes;
  size_t synced = 0;
  Names names;
  Names synced_names;
};

class FaultyEnv::Writer : public WritableFile {
 public:
  Writer(FaultyEnv& env, Path path, NodePointer file) : env_(env), path_(std::move(path)), file_(std::move(file)) {}

  void Append(std::string_view bytes) override {
    for (const std::string_view half : {bytes.substr(0, bytes.size() / 2), bytes.substr(bytes.size() / 2)}) {
      const auto lock = env_.BeginChange(path_);
      file_->bytes.append(half);
    }
  }

  void Sync() override {
    const auto lock = env_.BeginChange(path_);
    file_->synced = file_->bytes.size();
  }

 private:
  FaultyEnv& env_;
  Path path_;
  NodePointer file_;
};

void FaultyEnv::Faults::Pass(const Path& path) {
  const uint64_t number = passed++;
  if (number >= first && number - first < count) Refuse(path, "a planted fault");
}

FaultyEnv::FaultyEnv() : root_(Node::Folder()) {}

void FaultyEnv::FailOperations(uint64_t first, uint64_t count) {
  const std::lock_guard lock(mutex_);
  changes_ = {.first = first, .count = count};
}

void FaultyEnv::FailReads(uint64_t first, uint64_t count) {
  const std::lock_guard lock(mutex_);
  reads_ = {.first = first, .count = count};
}

bool FaultyEnv::has_failed() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(std::array{changes_, reads_},
                             [](const Faults& faults) { return faults.count > 0 && faults.passed > faults.first; });
}

void FaultyEnv::FailBelow(const Path& directory) {
  const std::lock_guard lock(mutex_);
  unreachable_ = NamesAlong(directory);
}

void FaultyEnv::Intercept(std::function<void(const Path&, bool)> hook) {
  const std::lock_guard lock(mutex_);
  hook_ = std::move(hook);
}

void FaultyEnv::RefuseLinks() {
  const std::lock_guard lock(mutex_);
  links_ = false;
}

void FaultyEnv::SetNowMs(int64_t now_ms) {
  const std::lock_guard lock(mutex_);
  now_ms_ = now_ms;
}

void FaultyEnv::CutPower(std::mt19937_64& random) {
  const std::lock_guard lock(mutex_);
  std::map<const Node*, NodePointer> files;
  root_ = root_->AfterPowerCut(random, files);
  changes_ = reads_ = {};
}

std::unique_lock<std::mutex> FaultyEnv::BeginLook(const Path& path, bool changes) {
  std::unique_lock lock(mutex_);
  if (const auto hook = hook_) {
    lock.unlock();
    hook(path, changes);
    lock.lock();
  }
  if (unreachable_.empty()) return lock;
  const std::vector<std::string> names = NamesAlong(path);
  if (std::ranges::mismatch(unreachable_, names).in1 == unreachable_.end()) Refuse(path, "a planted outage");
  return lock;
}

std::unique_lock<std::mutex> FaultyEnv::BeginRead(const Path& path) {
  auto lock = BeginLook(path);
  reads_.Pass(path);
  return lock;
}

std::unique_lock<std::mutex> FaultyEnv::BeginChange(const Path& path) {
  auto lock = BeginLook(path, true);
  changes_.Pass(path);
  return lock;
}

FaultyEnv::Entry FaultyEnv::Find(const Path& path) const {
  Entry entry{.node = root_};
  for (std::string& name : NamesAlong(path)) {
    if (!entry.node) return {};
    if (!entry.node->is_folder) Refuse(path, ENOTDIR);
    entry.folder = entry.node;
    const auto found = entry.folder->names.find(name);
    entry.node = found == entry.folder->names.end() ? nullptr : found->second;
    entry.name = std::move(name);
  }
  return entry;
}

FaultyEnv::Entry FaultyEnv::PlaceFor(const Path& path) const {
  Entry entry = Find(path);
  if (!entry.folder) Refuse(path, ENOENT);
  return entry;
}

FaultyEnv::NodePointer FaultyEnv::FileAt(const Path& path) const {
  NodePointer node = Find(path).node;
  if (!node || node->is_folder) Refuse(path, node ? EISDIR : ENOENT);
  return node;
}

FaultyEnv::NodePointer FaultyEnv::FolderAt(const Path& path) const {
  NodePointer node = Find(path).node;
  if (!node || !node->is_folder) Refuse(path, node ? ENOTDIR : ENOENT);
  return node;
}

int64_t FaultyEnv::NowMs() {
  const std::lock_guard lock(mutex_);
  return now_ms_ ? *now_ms_ : System().NowMs();
}

std::unique_ptr<WritableFile> FaultyEnv::Create(const Path& path) {
  const auto lock = BeginChange(path);
  const Entry entry = PlaceFor(path);
  // The other names of a file see it emptied. Without any, a new node lets a power cut bring the old bytes back.
  NodePointer file = entry.node && FileAt(path)->was_linked ? entry.node : std::make_shared<Node>();
  file->bytes.clear();
  file->synced = 0;
  entry.folder->names[entry.name] = file;
  return std::make_unique<Writer>(*this, path, std::move(file));
}

std::unique_ptr<MappedFile> FaultyEnv::Map(const Path& path) {
  const auto lock = BeginRead(path);
  return std::make_unique<CopyOfFile>(FileAt(path)->bytes);
}

std::string FaultyEnv::Read(const Path& path, uint64_t offset, uint64_t bytes) {
  const auto lock = BeginRead(path);
  const NodePointer file = FileAt(path);
  return file->bytes.substr(std::min(offset, file->bytes.size()), bytes);
}

std::optional<uint64_t> FaultyEnv::SizeOf(const Path& path) {
  const auto lock = BeginLook(path);
  const NodePointer node = Find(path).node;
  return node ? std::optional(node->bytes.size()) : std::nullopt;
}

std::unique_ptr<FileLock> FaultyEnv::TryLock(const Path& /*path*/, bool /*shared*/) {
  return std::make_unique<FileLock>();
}

bool FaultyEnv::Exists(const Path& path) {
  const auto lock = BeginLook(path);
  return Find(path).node != nullptr;
}

std::vector<std::string> FaultyEnv::List(const Path& directory) {
  const auto lock = BeginLook(directory);
  const NodePointer folder = FolderAt(directory);
  std::vector<std::string> names;
  names.reserve(folder->names.size());
  for (const auto& [name, node] : folder->names) names.push_back(name);
  return names;
}

void FaultyEnv::CreateDirectory(const Path& directory) {
  const auto lock = BeginChange(directory);
  NodePointer folder = root_;
  for (const std::string& name : NamesAlong(directory)) {
    if (!folder->names.contains(name)) folder->synced_names[name] = folder->names[name] = Node::Folder();
    folder = folder->names.at(name);
    if (!folder->is_folder) Refuse(directory, ENOTDIR);
  }
}

void FaultyEnv::SyncDirectory(const Path& directory) {
  const auto lock = BeginChange(directory);
  const NodePointer folder = FolderAt(directory);
  folder->synced_names = folder->names;
}

void FaultyEnv::Rename(const Path& from, const Path& to) {
  const auto lock = BeginChange(from);
  const Entry source = PlaceFor(from);
  const Entry target = PlaceFor(to);
  if (!source.node) Refuse(from, ENOENT);
  if (target.node == source.node) return;
  if (target.node) {
    if (target.node->is_folder != source.node->is_folder) Refuse(to, target.node->is_folder ? EISDIR : ENOTDIR);
    if (!target.node->names.empty()) Refuse(to, ENOTEMPTY);
  }
  source.folder->names.erase(source.name);
  target.folder->names[target.name] = source.node;
}

bool FaultyEnv::TryLink(const Path& from, const Path& to) {
  const auto lock = BeginChange(to);
  const NodePointer file = FileAt(from);
  const Entry target = PlaceFor(to);
  if (target.node) Refuse(to, EEXIST);
  if (!links_) return false;
  file->was_linked = true;
  target.folder->names[target.name] = file;
  return true;
}

void FaultyEnv::Truncate(const Path& path, uint64_t bytes) {
  const auto lock = BeginChange(path);
  const NodePointer file = FileAt(path);
  file->bytes.resize(bytes);
  file->synced = bytes;
}

void FaultyEnv::Remove(const Path& path) {
  const auto lock = BeginChange(path);
  const Entry entry = Find(path);
  if (!entry.node) return;
  if (entry.node->is_folder) Refuse(path, EISDIR);
  entry.folder->names.erase(entry.name);
}

void FaultyEnv::RemoveDirectoryIfEmpty(const Path& directory) {
  const auto lock = BeginChange(directory);
  const Entry entry = Find(directory);
  if (entry.folder && entry.node && entry.node->is_folder && entry.node->names.empty()) {
    entry.folder->names.erase(entry.name);
  }
}

void FaultyEnv::RemoveTree(const Path& directory) {
  const auto lock = BeginChange(directory);
  const Entry entry = Find(directory);
  if (entry.folder) entry.folder->names.erase(entry.name);
}

}  // namespace kiln
