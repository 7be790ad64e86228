#include "storage/backup.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/thread_pool.h"
#include "storage/cold/file.h"
#include "storage/cold/location.h"
#include "storage/folder.h"
#include "storage/revision.h"
#include "storage/verify.h"
#include "storage/whole_file.h"

namespace kiln::storage {
namespace {

using Path = std::filesystem::path;

void CreateSubfolders(Env& env, const Layout& layout) {
  for (const Path& directory : {layout.blocks(), layout.days(), layout.log()}) env.CreateDirectory(directory);
}

// The manifest comes last, and makes it a data folder.
void FinishFolder(Env& env, const Layout& layout, const Manifest& manifest) {
  for (const Path& directory : {layout.blocks(), layout.days(), layout.log()}) env.SyncDirectory(directory);
  if (env.Exists(layout.live())) env.SyncDirectory(layout.live());
  manifest.Write(env, layout.manifest());
}

// Several threads call `visit` at once.
void ForEachColdFile(Env& env, const Layout& layout, std::span<const ColdDay> days, ThreadPool& pool,
                     const std::function<void(const ColdFile&)>& visit) {
  for (const ColdDay& day : days) {
    const DayListReader list(env, layout.DayListPath(day.number));
    const DayContents contents = list.Contents();
    pool.ParallelFor(contents.metrics.size(), [&](size_t i) {
      const MetricDay metric = list.Read(contents.metrics[i]);
      pool.ParallelFor(metric.files.size(), [&](size_t file) { visit(metric.files[file]); });
    });
  }
}

// A merge may have removed the block's file by now, but its mapping is still readable.
void KeepBlock(Env& env, const Block& block, const Path& to) {
  try {
    if (env.TryLink(block.path(), to)) return;
  } catch (const Error&) {
    if (env.Exists(block.path())) throw;
  }
  block.Verify();
  WriteWholeFile(env, to, block.file().bytes());
}

void KeepColdFile(Env& env, objects::ObjectStore& from, objects::ObjectStore& to, const ColdFile& file) {
  if (const std::optional<Path> source = from.PathOf(file.key)) {
    const Path target = *to.PathOf(file.key);
    env.CreateDirectory(target.parent_path());
    if (env.TryLink(*source, target)) return env.SyncDirectory(target.parent_path());
  }
  CopyColdFile(from, to, file);
}

void RequireSound(const Options& source) {
  const std::vector<std::string> faults = VerifyFolder(source).faults;
  if (faults.empty()) return;
  FailDamaged(fmt::format("{} cannot be restored: {}{}", source.directory.string(), faults.front(),
                          faults.size() > 1 ? fmt::format(", and {} more faults", faults.size() - 1) : ""));
}

}  // namespace

std::string NewBackupName(int64_t now_ms) {
  std::string time = FormatRfc3339(now_ms - now_ms % kSecondMs);
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}", time, random(), random());
}

std::string WriteBackup(const Options& options, const Layout& layout, objects::ObjectStore& cold,
                        const Version& version, uint64_t next_number, const OwnSeries& own,
                        std::string_view live_checkpoint) {
  Env& env = *options.env;
  std::string name = NewBackupName(env.NowMs());
  const Layout draft{layout.snapshots() / (name + std::string(kUnfinishedSuffix))};
  Manifest manifest{std::vector<Manifest::Partition>(version.partitions().size()), next_number};
  manifest.own = own;
  Revision(version).ListIn(manifest);
  try {
    CreateSubfolders(env, draft);
    for (const PartitionVersion& partition : version.partitions()) {
      for (const PlacedBlock& placed : partition.blocks)
        KeepBlock(env, *placed.block, draft.BlockPath(placed.block->number()));
    }
    for (const ColdDay& day : manifest.days) {
      const Path from = layout.DayListPath(day.number);
      const Path to = draft.DayListPath(day.number);
      if (!env.TryLink(from, to)) WriteWholeFile(env, to, env.Map(from)->bytes());
    }
    if (!live_checkpoint.empty()) {
      env.CreateDirectory(draft.live());
      ReplaceFile(env, draft.live_checkpoint(), live_checkpoint);
    }
    const auto kept = OpenColdStore(env, draft, "");
    ThreadPool pool(options.threads);
    ForEachColdFile(env, layout, manifest.days, pool,
                    [&](const ColdFile& file) { KeepColdFile(env, cold, *kept, file); });
    FinishFolder(env, draft, manifest);
    env.Rename(draft.root, layout.snapshots() / name);
    env.SyncDirectory(layout.snapshots());
  } catch (...) {
    env.RemoveTree(draft.root);
    throw;
  }
  return name;
}

void Restore(const Path& backup, const Options& target) {
  Env& env = *target.env;
  const Options source = {.directory = backup, .env = &env, .threads = target.threads, .read_only = true};
  const Layout from{backup};
  const Layout to{target.directory};
  const auto source_lock = LockFolder(source);
  const bool is_retry = env.Exists(to.restoring()) && !env.Exists(to.manifest());
  const auto is_foreign = [&](const std::string& name) { return to.root / name != to.lock() && name != "lost+found"; };
  if (!is_retry && env.Exists(to.root) && std::ranges::any_of(env.List(to.root), is_foreign)) {
    throw Error(ErrorKind::kBadInput, fmt::format("{} is not empty; restore into a new folder", to.root.string()));
  }
  const std::string location = ListedLocation(to, target.cold);
  RequireSound(source);

  Manifest manifest = Manifest::Read(env, from.manifest());
  const auto stored = OpenColdStore(env, from, manifest.cold_location);
  const auto restored = OpenColdStore(env, to, location);
  ThreadPool pool(target.threads);
  // Two data folders that share cold files would remove them under each other. Only the last attempt may have put some.
  if (!is_retry || env.Map(to.restoring())->bytes() != location) {
    ForEachColdFile(env, from, manifest.days, pool, [&](const ColdFile& file) {
      if (location.empty() || !restored->SizeOf(file.key)) return;
      throw Error(ErrorKind::kBadInput,
                  fmt::format("{} exists already; give --cold a place that no other data folder uses",
                              restored->NameOf(file.key)));
    });
  }

  const auto lock = LockFolder({.directory = to.root, .env = &env});
  WriteWholeFile(env, to.restoring(), location);
  env.SyncDirectory(to.root);
  for (const Path& directory : {to.blocks(), to.days(), to.log(), to.live(), to.cold()}) env.RemoveTree(directory);
  CreateSubfolders(env, to);
  std::vector<Path> files = ListedFiles(from, manifest);
  for (const Path& directory : {from.log(), from.live()}) {
    if (!env.Exists(directory)) continue;
    env.CreateDirectory(to.root / directory.filename());
    for (const std::string& name : env.List(directory)) files.push_back(directory / name);
  }
  pool.ParallelFor(files.size(), [&](size_t i) {
    WriteWholeFile(env, to.root / files[i].lexically_relative(from.root), env.Map(files[i])->bytes());
  });
  ForEachColdFile(env, from, manifest.days, pool,
                  [&](const ColdFile& file) { CopyColdFile(*stored, *restored, file); });
  manifest.cold_location = location;
  manifest.garbage.clear();
  try {
    FinishFolder(env, to, manifest);
    env.Remove(to.restoring());
  } catch (...) {
    env.Remove(to.manifest());
    throw;
  }
}

}  // namespace kiln::storage
