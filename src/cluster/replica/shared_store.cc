#include "cluster/replica/shared_store.h"

#include <fmt/format.h>

#include <random>
#include <set>

#include "cluster/partitioning.h"
#include "cluster/replica/transfer.h"
#include "objects/subfolder.h"
#include "storage/backup.h"
#include "storage/block.h"
#include "storage/cold/file.h"
#include "storage/commons.h"

namespace kiln::cluster {
namespace {

class PartOfHistory : public History {
 public:
  PartOfHistory(const History& whole, uint32_t partition, uint32_t partitions) : whole_(whole) {
    for (size_t i = 0; i < whole.series().size(); ++i) {
      if (ClusterPartitionOf(whole.series()[i].label_key, partitions) != partition) continue;
      series_.push_back(whole.series()[i]);
      positions_.push_back(i);
    }
  }

  const std::vector<Series>& series() const override { return series_; }
  void Read(size_t series, TimeRange range, Samples& samples) const override {
    whole_.Read(positions_[series], range, samples);
  }
  int64_t SkipGap(size_t series, int64_t from_ms) const override { return whole_.SkipGap(positions_[series], from_ms); }

 private:
  const History& whole_;
  std::vector<Series> series_;
  std::vector<size_t> positions_;
};

void CopySharedObject(Env& env, objects::ObjectStore& from, objects::ObjectStore& to, std::string_view key,
                      const Interrupt& interrupt) {
  const std::optional<uint64_t> bytes = from.SizeOf(key);
  if (!bytes)
    throw Error(ErrorKind::kUnavailable, from.NameOf(key) + " is gone, perhaps collected meanwhile; try again");
  if (const auto source = from.PathOf(key), target = to.PathOf(key); source && target) {
    env.CreateDirectory(target->parent_path());
    if (env.TryLink(*source, *target)) return env.SyncDirectory(target->parent_path());
  }
  const auto writer = to.Create(key);
  ReadInPieces(from, key, *bytes, interrupt, [&](std::string_view piece) { writer->Append(piece); });
  writer->Finish();
}

class SharedStoreVerifier {
 public:
  SharedStoreVerifier(objects::ObjectStore& shared, size_t threads) : shared_(shared), pool_(threads) {}

  storage::Verification Run() {
    for (const uint32_t partition : PartitionsWithManifests()) {
      Shelf shelf(shared_, partition, 0);
      Check([&] {
        shelf.Look();
        return shelf.newest()->Encode().size();
      });
      const std::vector<SharedFile>& files = shelf.newest()->files;
      pool_.ParallelFor(files.size(), [&](size_t i) { Check([&] { return CheckFile(shelf, files[i]); }); });
    }
    if (result_.files == 0) {
      throw Error(ErrorKind::kBadInput, fmt::format("{} holds no cluster's manifest", shared_.NameOf("")));
    }
    std::ranges::sort(result_.faults);
    return std::move(result_);
  }

 private:
  std::set<uint32_t> PartitionsWithManifests() {
    std::set<uint32_t> found;
    for (const std::filesystem::path key : shared_.List(kPartitionsFolder, 2)) {
      if (key.extension() != ".manifest") continue;
      const std::string folder = key.parent_path().parent_path();
      for (uint32_t partition = 0; partition < kClusterPartitionsMax; ++partition) {
        if (FolderOfPartition(partition) == folder) found.insert(partition);
      }
    }
    return found;
  }

  // `check` returns the size of the file.
  void Check(const std::function<uint64_t()>& check) {
    uint64_t bytes = 0;
    std::optional<std::string> fault;
    try {
      bytes = check();
    } catch (const storage::NewerFormat&) {
      throw;
    } catch (const Error& error) {
      fault = error.what();
    }
    const std::lock_guard lock(mutex_);
    ++result_.files;
    result_.bytes += bytes;
    if (fault) result_.faults.push_back(*fault);
  }

  // A file is checked under the name that a node gives it.
  uint64_t CheckFile(Shelf& shelf, const SharedFile& file) {
    Env& env = Env::System();
    const TemporaryDirectory scratch;
    const std::filesystem::path path = scratch.path() / PathIn("", file).filename();
    const auto copy = env.Create(path);
    ReadInPieces(shelf.objects(), file.key, file.bytes, {}, [&](std::string_view piece) { copy->Append(piece); });
    storage::InFile(shelf.objects().NameOf(file.key), [&] {
      CheckSharedFile(env, file, path);
      if (!file.is_day_list) storage::OpenedBlock(env, path, file.number).VerifyChunks();
    });
    if (file.is_day_list) CheckColdFiles(*shelf.OpenColdStore(), {env, path});
    return file.bytes;
  }

  void CheckColdFiles(objects::ObjectStore& cold, const storage::DayListReader& list) {
    for (const storage::DayContents::Metric& metric : list.Contents().metrics) {
      const storage::MetricDay day = list.Read(metric);
      pool_.ParallelFor(day.files.size(), [&](size_t i) {
        Check([&] {
          storage::CheckColdFile(cold, day.files[i]);
          return day.files[i].bytes;
        });
      });
    }
  }

  objects::ObjectStore& shared_;
  ThreadPool pool_;
  std::mutex mutex_;
  storage::Verification result_;
};

}  // namespace

void SeedPartition(const History& history, uint32_t partition, uint32_t partitions,
                   const std::shared_ptr<objects::ObjectStore>& shared, const storage::Options& scratch) {
  KILN_CHECK(partition < partitions);
  Shelf shelf(*shared, partition, partitions);
  const auto refuse = [&] {
    throw Error(ErrorKind::kBadInput, fmt::format("{} holds data already", shelf.objects().NameOf("")));
  };
  shelf.Look();
  if (shelf.newest()->number > 0) refuse();

  Env& env = *scratch.env;
  storage::Options options = {.directory = scratch.directory / fmt::format("seed-{:08x}", std::random_device()()),
                              .env = &env,
                              .threads = scratch.threads,
                              .partitions = scratch.partitions,
                              .warm_age_ms = 0,
                              .cold_store = shelf.OpenColdStore()};
  options.commons = std::make_shared<storage::Commons>(options);
  try {
    storage::ReplicaStore store(options, {});
    store.Load(PartOfHistory(history, partition, partitions));
    SharedManifest first = shelf.Draft();
    KILN_CHECK(Transfer(env, shelf, options.commons->pool(), {}).Upload(store, options.directory, first));
    if (!shelf.Publish(first)) refuse();
  } catch (...) {
    env.RemoveTree(options.directory);
    throw;
  }
  env.RemoveTree(options.directory);
}

std::string SnapshotSharedStore(Env& env, objects::ObjectStore& shared, uint32_t partitions,
                                const Interrupt& interrupt) {
  constexpr size_t kCopiesAtOnce = 16;
  std::string name = storage::NewBackupName(env.NowMs());
  const auto snapshot = objects::OpenSubfolder(shared, "snapshots/" + name);
  ThreadPool pool(kCopiesAtOnce);
  std::vector<SharedManifest> manifests;
  for (uint32_t partition = 0; partition < partitions; ++partition) {
    Shelf from(shared, partition, partitions);
    Shelf to(*snapshot, partition, partitions);
    from.Look();
    if (from.newest()->number == 0) continue;
    const std::vector<std::string_view> keys = from.newest()->Keys();
    pool.ParallelFor(keys.size(),
                     [&](size_t i) { CopySharedObject(env, from.objects(), to.objects(), keys[i], interrupt); });
    manifests.push_back(*from.newest());
  }
  // Last, so that an unfinished copy is unlikely to pass for a cluster's data.
  for (SharedManifest& manifest : manifests) {
    manifest.log_id.clear();
    manifest.state.offset = manifest.flush_asked = manifest.flush_done = 0;
    KILN_CHECK(Shelf(*snapshot, manifest.partition, partitions).Publish(manifest));
  }
  return name;
}

storage::Verification VerifySharedStore(objects::ObjectStore& shared, size_t threads) {
  return SharedStoreVerifier(shared, threads).Run();
}

void ResumePartition(objects::ObjectStore& shared, uint32_t partition, uint32_t partitions, std::string_view log_id,
                     int64_t offset) {
  KILN_CHECK(offset >= 0 && !log_id.empty());
  Shelf shelf(shared, partition, partitions);
  shelf.Look();
  SharedManifest next = shelf.Draft();
  if (next.log_id == log_id && offset <= next.state.offset) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("partition {} is published up to offset {} already", partition, next.state.offset));
  }
  if (next.state.manifest.partitions.empty()) next.state.manifest.partitions.resize(storage::Options().partitions);
  next.log_id = log_id;
  next.state.offset = offset;
  next.flush_asked = next.flush_done = 0;
  if (shelf.Publish(next)) return;
  throw Error(ErrorKind::kUnavailable, fmt::format("an owner has published partition {} meanwhile", partition));
}

}  // namespace kiln::cluster
