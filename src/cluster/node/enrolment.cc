#include "cluster/node/enrolment.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "cluster/log/kafka_log.h"
#include "cluster/node/lookout.h"
#include "net/url.h"

namespace kiln::cluster {
namespace {

constexpr std::string_view kStoreIdKey = "shared store";

std::string NodeIdOfUrl(const std::string& url) {
  const std::optional<net::Url> parsed = net::Url::Parse(url);
  KILN_CHECK(parsed.has_value());
  const std::string port = parsed->port.empty() ? "" : '-' + parsed->port;
  std::string id = parsed->host.substr(0, kKafkaNameBytesMax - port.size()) + port;
  std::ranges::replace_if(id, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '_'; }, '-');
  return id;
}

}  // namespace

Enrolment::Enrolment(NodeOptions options, const Interrupt& interrupt) : options_(std::move(options)) {
  Env& env = *options_.storage.env;
  const std::filesystem::path& directory = options_.storage.directory;
  const std::optional<NodeFolder> folder = NodeFolder::Read(env, directory);
  if (options_.id.empty()) options_.id = folder ? folder->node_id : NodeIdOfUrl(options_.url);

  shared_ = objects::OpenObjectStore(env, options_.shared_store);
  charter_ = Charter::Read(*shared_);
  if (charter_) options_.kafka = charter_->Settle(std::move(options_.kafka), *shared_);
  if (folder && (!charter_ || charter_->Id() != folder->cluster_id)) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("{} is the folder of a node of another cluster than the one in {}. Check --cluster-store; "
                            "or empty the folder, which holds only copies",
                            directory.string(), options_.shared_store));
  }
  if (!options_.has_tokens()) RequireUnguarded(*shared_);

  log_ = OpenKafkaLog(options_.kafka, interrupt);
  if (charter_) charter_->RequireLog(*log_, *shared_);
  steward_.emplace(
      options_, shared_, *log_, [&](Membership& joining) { BindStoreToLog(joining, interrupt); }, interrupt);
  NodeFolder{charter_->Id(), options_.id}.Write(env, directory);
}

// The charter names the log, and the log names the charter. So neither can be used with a stranger.
void Enrolment::BindStoreToLog(Membership& membership, const Interrupt& interrupt) {
  std::optional<std::string> bound_id = membership.Get(kStoreIdKey, interrupt);
  if (!charter_) charter_ = bound_id ? Charter::Read(*shared_) : Charter::Found(*shared_, options_.kafka.name, *log_);
  if (charter_) {
    charter_->Settle(options_.kafka, *shared_);
    charter_->RequireLog(*log_, *shared_);
  }
  if (!bound_id) {
    membership.Put(kStoreIdKey, charter_->Id());
    bound_id = membership.Get(kStoreIdKey, interrupt);
  }
  if (charter_ && bound_id == charter_->Id()) return;
  throw Error(ErrorKind::kBadInput,
              fmt::format("the cluster {} keeps its data in another shared store than {}; give all its nodes the same "
                          "--cluster-store, or name a new cluster with --cluster",
                          options_.kafka.name, options_.shared_store));
}

}  // namespace kiln::cluster
