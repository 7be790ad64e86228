// The write-ahead log, the live windows' log and checkpoint, the agent's spool, saved alerts, and a cluster's topics.

#include <utility>

#include "agent/spool.h"
#include "cluster/log/announcement.h"
#include "cluster/log/record.h"
#include "ram_folder.h"
#include "rules/state_folder.h"
#include "storage/fields.h"
#include "storage/verify.h"

namespace kiln::fuzz {
namespace {

using storage::FrameKind;

constexpr const char* kWalFile = "wal/0000000001.log";
constexpr const char* kLiveLogFile = "live/0000000002.log";
constexpr const char* kCheckpointFile = "live/CHECKPOINT";
constexpr const char* kSpoolFile = "0000000001.request";
constexpr const char* kAlertsFile = "alerts/c55fb6f9e7d2f06d.alerts";

Batch EventsAt(std::initializer_list<int64_t> times_ms) {
  Batch batch;
  for (const std::string_view metric : {"wait", "power"}) batch.metrics.Add(metric);
  for (const std::string_view key : {"", "\3gpu\0011\3job\1a", "\3job\1b"}) {
    const uint32_t labels = batch.label_keys.Add(key);
    for (const int64_t time_ms : times_ms) {
      for (uint32_t metric = 0; metric < std::min(labels + 1, 2U); ++metric) batch.AddField(metric, labels + 0.5);
      batch.EndEvent(labels, time_ms);
    }
  }
  return batch;
}

// All of its samples are in the log, one of them late.
const Files& FolderWithWal() {
  static const Files files = [] {
    RamFolder folder;
    storage::Store store(folder.options());
    store.Write(EventsAt({1000, 2000}));
    store.Write(EventsAt({1500, 3 * kHourMs}));
    return folder.files();
  }();
  return files;
}

// Its open bins are partly in the checkpoint and partly in the log.
const Files& FolderWithLiveWindows() {
  static const Files files = [] {
    RamFolder folder;
    folder.options().live_rules = {
        {"wait", {Matcher("__name__", MatchOp::kRegex, "wait|power")}, {"job"}, kSecondMs, 10 * kSecondMs, true}};
    storage::Store store(folder.options());
    for (const int64_t number : {1, 2, 3}) {
      Deliveries deliveries = {.messages = {{.events_end = 2, .position = {.low = static_cast<uint64_t>(number)}}},
                               .are_requests = number == 2};
      deliveries.streams.Add("topic/0");
      store.Deliver(EventsAt({number * kSecondMs, 2500}), deliveries);
      if (number == 1) store.Checkpoint();
    }
    return folder.files();
  }();
  return files;
}

void Replay(Files files, const std::string& path, std::string_view bytes) {
  files.at(path) = bytes;
  RamFolder folder(files);
  const bool is_sound = storage::VerifyFolder(folder.options()).faults.empty();
  std::optional<storage::Store> store;
  Require(Accepts([&] { store.emplace(folder.options()); }) == is_sound, "a folder opens if it verifies");
  if (!store) throw Error(ErrorKind::kCorrupt, "the folder is damaged");
  MustWork("using a folder that opened", [&] {
    const uint64_t digest = DigestOfStore(*store);
    store->Checkpoint();
    store.emplace(folder.options());
    Require(DigestOfStore(*store) == digest, "a checkpoint changes no sample");
    store->Write(EventsAt({kDayMs}));
  });
}

void ReplayWal(std::string_view file) { Replay(FolderWithWal(), kWalFile, file); }

void ReplayLiveLog(std::string_view input) {
  Replay(FolderWithLiveWindows(), kLiveLogFile, FramedParts(FrameKind::kLog, input));
}

void ReplayCheckpoint(std::string_view input) {
  const std::string packed = storage::Compress(input);
  Replay(FolderWithLiveWindows(), kCheckpointFile, storage::Framed(FrameKind::kLiveWindows, packed));
}

Inputs CheckpointSeeds() {
  Inputs seeds;
  for (const Files* files : {&FolderWithLiveWindows(), &FirstFormatFiles()}) {
    seeds.push_back(storage::Decompress(JoinedParts(FrameKind::kLiveWindows, files->at(kCheckpointFile))));
  }
  return seeds;
}

void ReadSpool(std::string_view file) {
  RamFolder folder({{kSpoolFile, std::string(file)}});
  agent::Spool spool(folder.env(), folder.options().directory, 1 << 20);
  const std::optional<agent::Spool::Item> oldest = spool.Oldest();
  Require(spool.status().damaged_files == (oldest ? 0 : 1), "a parcel is read, or counted as damaged");
  if (oldest) Require(file.find(oldest->parcel.body) != std::string_view::npos, "a parcel's body is in its file");
}

void ReadSavedAlerts(std::string_view input) {
  RamFolder folder({{kAlertsFile, FramedParts(FrameKind::kAlerts, input)}});
  rules::StateFolder(folder.env(), folder.options().directory / "alerts").Read();
}

void ApplyClusterRecord(std::string_view input) {
  const cluster::Record record = cluster::DecodeRecord(storage::Framed(FrameKind::kClusterRecord, input));
  MustWork("applying a record that was read", [&] {
    RamFolder folder(FolderWithLiveWindows());
    storage::Store store(folder.options());
    if (const auto* deletion = std::get_if<cluster::DeletionRecord>(&record)) store.Delete(deletion->selections);
    if (const auto* samples = std::get_if<cluster::SamplesRecord>(&record)) {
      if (!samples->own.empty()) store.WriteOwn(samples->batch, samples->own, /*is_limited=*/false);
      store.Deliver(samples->batch, samples->deliveries);
    }
    store.Checkpoint();
  });
}

Inputs ClusterRecordSeeds() {
  cluster::SamplesRecord samples = {EventsAt({1000, 9000}), {.messages = {{.events_end = 2, .position = {.low = 9}}}}};
  samples.deliveries.streams.Add("topic/0");
  samples.own.Add("power", "");
  const cluster::DeletionRecord deletion = {{{{Matcher("job", MatchOp::kRegex, "a|b")}, {0, 2000}}}};
  return {JoinedParts(FrameKind::kClusterRecord, cluster::EncodeRecord(samples)),
          JoinedParts(FrameKind::kClusterRecord, cluster::EncodeRecord(deletion))};
}

void ReadAnnouncement(std::string_view input) { cluster::DecodeAnnouncement(cluster::EncodeValue(input)); }

Inputs AnnouncementSeeds() {
  const cluster::Announcement announcement = {
      .facts = {"n1", "a", "http://n1", {"wait"}}, .session_ms = 9000, .assigned = {1, 2}, .epochs = {{2, 7}}};
  return {JoinedParts(FrameKind::kAnnouncement, cluster::EncodeAnnouncement(announcement))};
}

}  // namespace

Target LogTarget() {
  return {"log",
          {{'w', [](std::string_view input) { ReplayWal(FramedParts(FrameKind::kLog, input)); },
            [] { return Inputs{JoinedParts(FrameKind::kLog, FolderWithWal().at(kWalFile))}; }},
           {'W', ReplayWal, [] { return Inputs{FolderWithWal().at(kWalFile)}; }},
           {'l', ReplayLiveLog,
            [] { return Inputs{JoinedParts(FrameKind::kLog, FolderWithLiveWindows().at(kLiveLogFile))}; }},
           {'k', ReplayCheckpoint, CheckpointSeeds},
           {'s', [](std::string_view input) { ReadSpool(FramedParts(FrameKind::kSpool, input)); }},
           {'S', ReadSpool, [] { return Inputs{FramedParts(FrameKind::kSpool, "samples.body")}; }},
           {'r', ApplyClusterRecord, ClusterRecordSeeds},
           {'n', ReadAnnouncement, AnnouncementSeeds},
           {'a', ReadSavedAlerts,
            [] { return Inputs{JoinedParts(FrameKind::kAlerts, FirstFormatFiles().at(kAlertsFile))}; }}}};
}

}  // namespace kiln::fuzz
