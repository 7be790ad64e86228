#include "cluster/log/announcement.h"

#include "base/bytes.h"
#include "cluster/partitioning.h"
#include "storage/frame.h"

namespace kiln::cluster {
namespace {

uint32_t ReadPartitionNumber(ByteReader& reader) {
  const uint64_t partition = reader.Varint();
  if (partition >= kClusterPartitionsMax) storage::FailDamaged("it names a partition that no cluster has");
  return static_cast<uint32_t>(partition);
}

// With room to count on.
int64_t ReadModestNumber(ByteReader& reader) {
  const uint64_t number = reader.Varint();
  if (number > INT64_MAX / 4) storage::FailDamaged("it has a number that is too large");
  return static_cast<int64_t>(number);
}

}  // namespace

std::string EncodeValue(std::string_view value) { return storage::Framed(storage::FrameKind::kAnnouncement, value); }

std::string_view DecodeValue(std::string_view bytes) {
  return storage::Unframed(storage::FrameKind::kAnnouncement, bytes);
}

std::string EncodeAnnouncement(const Announcement& announcement) {
  const NodeFacts& facts = announcement.facts;
  std::string out;
  for (const std::string* text : {&facts.id, &facts.replica_set, &facts.url, &facts.fingerprint}) {
    AppendString(out, *text);
  }
  AppendVarint(out, facts.live_rule_names.size());
  for (const std::string& name : facts.live_rule_names) AppendString(out, name);
  AppendFixed(out, announcement.process);
  AppendVarint(out, announcement.birth);
  AppendVarint(out, announcement.session_ms);
  AppendVarint(out, announcement.position);
  AppendVarint(out, announcement.has_stopped ? 1 : 0);
  AppendVarint(out, announcement.assigned.size());
  for (const uint32_t partition : announcement.assigned) AppendVarint(out, partition);
  AppendVarint(out, announcement.epochs.size());
  for (const auto& [partition, epoch] : announcement.epochs) {
    AppendVarint(out, partition);
    AppendVarint(out, epoch);
  }
  return EncodeValue(out);
}

Announcement DecodeAnnouncement(std::string_view bytes) {
  ByteReader reader(DecodeValue(bytes));
  Announcement announcement;
  NodeFacts& facts = announcement.facts;
  for (std::string* text : {&facts.id, &facts.replica_set, &facts.url, &facts.fingerprint}) *text = reader.String();
  for (size_t count = reader.Count(); count > 0; --count) facts.live_rule_names.emplace_back(reader.String());
  announcement.process = reader.Fixed<uint64_t>();
  announcement.birth = ReadModestNumber(reader);
  announcement.session_ms = ReadModestNumber(reader);
  announcement.position = ReadModestNumber(reader);
  announcement.has_stopped = reader.Varint() != 0;
  for (size_t count = reader.Count(); count > 0; --count) announcement.assigned.push_back(ReadPartitionNumber(reader));
  for (size_t count = reader.Count(); count > 0; --count) {
    const uint32_t partition = ReadPartitionNumber(reader);
    announcement.epochs[partition] = ReadModestNumber(reader);
  }
  return announcement;
}

}  // namespace kiln::cluster
