#include "agent/spool.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "storage/frame.h"

namespace kiln::agent {
namespace {

constexpr std::string_view kParcelSuffix = ".request";
constexpr uint64_t kDiskBlockBytes = 4096;
constexpr uint64_t kParcelFileBytesMax = 16 << 20;

uint64_t BytesOnDisk(uint64_t bytes) { return (bytes + kDiskBlockBytes - 1) / kDiskBlockBytes * kDiskBlockBytes; }

}  // namespace

Spool::Spool(Env& env, std::filesystem::path directory, uint64_t bytes_max)
    : env_(env), directory_(std::move(directory)), bytes_max_(bytes_max) {
  if (directory_.empty()) return;
  env_.CreateDirectory(directory_);
  lock_ = env_.TryLock(directory_ / "LOCK", false);
  if (lock_ == nullptr) throw Error(ErrorKind::kUnavailable, directory_.string() + " is in use by another process");
  for (const std::string& name : env_.List(directory_)) {
    const std::optional<uint64_t> number = storage::NumberOfName(name, kParcelSuffix);
    if (!number) continue;
    entries_.push_back({*number, BytesOnDisk(env_.SizeOf(PathOf(*number)).value_or(0))});
    status_.bytes += entries_.back().bytes;
    next_number_ = std::max(next_number_, *number + 1);
  }
}

std::filesystem::path Spool::PathOf(uint64_t number) const {
  return directory_ / storage::NumberedName(number, kParcelSuffix);
}

bool Spool::TryWrite(uint64_t number, const Parcel& parcel) {
  if (directory_.empty()) return false;
  std::string payload;
  AppendFixed(payload, parcel.samples);
  payload += parcel.body;
  try {
    const std::unique_ptr<WritableFile> file = env_.Create(PathOf(number));
    file->Append(storage::Framed(storage::FrameKind::kSpool, payload));
    file->Sync();
    env_.SyncDirectory(directory_);
    return true;
  } catch (const Error& error) {
    disk_warning_.Log(fmt::format("{}; unsent samples are held in RAM", error.what()));
    RemoveFile(number);
    return false;
  }
}

Parcel Spool::Read(const Entry& entry) const {
  if (entry.in_ram) return *entry.in_ram;
  const std::filesystem::path path = PathOf(entry.number);
  const std::string file = env_.Read(path, 0, std::min(entry.bytes, kParcelFileBytesMax));
  return storage::InFile(path, [&] {
    ByteReader reader(storage::Unframed(storage::FrameKind::kSpool, file));
    const auto samples = reader.Fixed<uint64_t>();
    return Parcel{std::string(reader.Bytes(reader.size())), samples};
  });
}

// A file that stays is sent again by the next run, which does no harm.
void Spool::RemoveFile(uint64_t number) {
  try {
    env_.Remove(PathOf(number));
  } catch (const Error& error) {
    disk_warning_.Log(error.what());
  }
}

void Spool::Forget(const Entries::iterator& entry) {
  status_.bytes -= entry->bytes;
  if (entry->in_ram) {
    ram_bytes_ -= entry->bytes;
    --status_.parcels_in_ram;
  }
  entries_.erase(entry);
}

void Spool::Erase(const Entries::iterator& entry) {
  if (!entry->in_ram) RemoveFile(entry->number);
  Forget(entry);
}

void Spool::Drop(const Entries::iterator& entry, std::string_view why) {
  try {
    status_.dropped_samples += Read(*entry).samples;
  } catch (const Error&) {
    ++status_.damaged_files;
  }
  drop_warning_.Log(fmt::format("{}, so the oldest unsent samples are dropped", why));
  Erase(entry);
}

void Spool::Add(Parcel parcel) {
  const std::lock_guard lock(mutex_);
  Entry entry{next_number_++, BytesOnDisk(storage::kFrameHeaderBytes + sizeof parcel.samples + parcel.body.size())};
  while (!entries_.empty() && status_.bytes + entry.bytes > bytes_max_) {
    Drop(entries_.begin(), "the spool has reached --spool-bytes");
  }
  if (!TryWrite(entry.number, parcel)) {
    while (ram_bytes_ > 0 && ram_bytes_ + entry.bytes > kRamBytesMax) {
      Drop(std::ranges::find_if(entries_, [](const Entry& held) { return held.in_ram != nullptr; }),
           "the spool has no disk, and its RAM is full");
    }
    entry.in_ram = std::make_unique<Parcel>(std::move(parcel));
    ram_bytes_ += entry.bytes;
    ++status_.parcels_in_ram;
  }
  status_.bytes += entry.bytes;
  entries_.push_back(std::move(entry));
}

std::optional<Spool::Item> Spool::Oldest() {
  const std::lock_guard lock(mutex_);
  while (!entries_.empty()) {
    try {
      return Item{entries_.front().number, Read(entries_.front())};
    } catch (const Error& error) {
      const bool is_damaged = error.kind() == ErrorKind::kCorrupt;
      disk_warning_.Log(fmt::format("{}; it is {}", error.what(), is_damaged ? "removed" : "left for the next start"));
      ++status_.damaged_files;
      if (is_damaged) RemoveFile(entries_.front().number);
      Forget(entries_.begin());
    }
  }
  return std::nullopt;
}

void Spool::Remove(uint64_t number) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = std::ranges::find(entries_, number, &Entry::number); entry != entries_.end()) Erase(entry);
}

void Spool::MoveToBack(uint64_t number) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = std::ranges::find(entries_, number, &Entry::number); entry != entries_.end()) {
    std::rotate(entry, entry + 1, entries_.end());
  }
}

Spool::Status Spool::status() const {
  const std::lock_guard lock(mutex_);
  Status status = status_;
  status.parcels = entries_.size();
  return status;
}

}  // namespace kiln::agent
