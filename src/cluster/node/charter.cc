#include "cluster/node/charter.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "base/bytes.h"
#include "cluster/partitioning.h"
#include "storage/frame.h"

namespace kiln::cluster {
namespace {

constexpr std::string_view kCharterKey = "CLUSTER";
constexpr int kNodeSecretBytes = 32;

std::string NewNodeSecret() {
  std::string bytes(kNodeSecretBytes, '\0');
  KILN_CHECK(RAND_priv_bytes(reinterpret_cast<unsigned char*>(bytes.data()), kNodeSecretBytes) == 1);
  return absl::BytesToHexString(bytes);
}

std::string EncodeCharter(const Charter& charter) {
  std::string payload;
  AppendString(payload, charter.name);
  AppendVarint(payload, charter.partitions);
  AppendString(payload, charter.log_id);
  AppendString(payload, charter.secret);
  return storage::Framed(storage::FrameKind::kCharter, payload);
}

Charter DecodeCharter(std::string_view file) {
  ByteReader reader(storage::Unframed(storage::FrameKind::kCharter, file));
  Charter charter = {std::string(reader.String())};
  const uint64_t partitions = reader.Varint();
  if (partitions == 0 || partitions > kClusterPartitionsMax) storage::FailDamaged("it has no valid partition count");
  charter.partitions = partitions;
  charter.log_id = reader.String();
  charter.secret = reader.String();
  if (charter.secret.size() < 2 * kNodeSecretBytes) storage::FailDamaged("its secret is too short");
  return charter;
}

}  // namespace

std::string DigestText(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  KILN_CHECK(SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
                    reinterpret_cast<unsigned char*>(digest.data())) != nullptr);
  return absl::BytesToHexString(digest);
}

std::optional<Charter> Charter::Read(objects::ObjectStore& shared) {
  const std::optional<std::string> file = shared.ReadWhole(kCharterKey);
  if (!file) return std::nullopt;
  return storage::InFile(shared.NameOf(kCharterKey), [&] { return DecodeCharter(*file); });
}

Charter Charter::Found(objects::ObjectStore& shared, const std::string& name, const Log& log) {
  shared.CreateIfAbsent(kCharterKey, EncodeCharter({name, log.partitions(), log.id(), NewNodeSecret()}));
  if (std::optional<Charter> charter = Read(shared)) return *std::move(charter);
  throw Error(ErrorKind::kUnavailable, shared.NameOf(kCharterKey) + " was created, and yet cannot be found");
}

void Charter::Replace(objects::ObjectStore& shared) const { shared.Put(kCharterKey, EncodeCharter(*this)); }

std::string Charter::Id() const { return DigestText(secret).substr(0, 16); }

bool Charter::IsSecret(std::string_view text) const {
  const std::string given = DigestText(text);
  return CRYPTO_memcmp(given.data(), DigestText(secret).data(), given.size()) == 0;
}

KafkaCluster Charter::Settle(KafkaCluster wanted, const objects::ObjectStore& shared) const {
  if (wanted.name != name) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("{} is that of the cluster {}, not {}; change --cluster or --cluster-store",
                            shared.NameOf(kCharterKey), name, wanted.name));
  }
  if (wanted.partitions != 0 && wanted.partitions != partitions) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("the cluster {} has {} partitions for good, not {}; leave --cluster-partitions out", name,
                            partitions, wanted.partitions));
  }
  wanted.partitions = partitions;
  return wanted;
}

void Charter::RequireLog(const Log& log, const objects::ObjectStore& shared) const {
  if (log.id() == log_id) return;
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} belongs to another log than the one at --cluster-kafka. Name the cluster's own brokers; "
                          "or if its log is lost for good, run `kiln resume`",
                          shared.NameOf(kCharterKey)));
}

}  // namespace kiln::cluster
