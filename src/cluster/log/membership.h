#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "cluster/log/kafka_cluster.h"
#include "cluster/roster.h"

namespace kiln::cluster {

constexpr size_t kKafkaNameBytesMax = 100;
// Whether `text` can stand in the name of a topic, a group or a member: letters, digits, '.', '_' and '-'.
bool FitsKafkaName(std::string_view text);

// What a node says of itself.
struct NodeFacts {
  std::string id;           // The same after a restart. It fits a Kafka name, and is not empty.
  std::string replica_set;  // Likewise a name.
  std::string url;          // As in Owner.
  std::vector<std::string> live_rule_names;
  std::string fingerprint;  // Of the settings on which nodes must agree. Membership only passes it on.
};

struct NodeStatus {
  enum class State : uint8_t {
    kAlive,
    kSilent,   // For two sessions, while the log was in reach. It owns nothing.
    kStopped,  // It said so.
  };

  NodeFacts facts;
  State state = State::kAlive;
  int64_t announced_ms = 0;        // When it last did, which is a few times in each session.
  std::vector<uint32_t> assigned;  // By its replica set's group. Sorted, as is the next.
  std::vector<uint32_t> served;    // Those of them that it has announced.
};

class Membership;

struct MembershipOptions {
  NodeFacts self;
  // A node that is gone for this long loses its partitions and duties. Brokers by default allow no less than 6 s.
  int64_t session_ms = 10'000;

  // Throws to refuse the node, which then has moved no partition. JoinCluster calls it before the node announces
  // itself, and again before it joins its groups, when it also sees those that began at the same time.
  std::function<void(Membership&)> admit;

  // These are called in order, on a thread that does nothing else, so they may be slow; and maybe before JoinCluster
  // returns. A node that is cut off keeps its partitions until it is back and learns who has them. So two nodes of a
  // set can hold one for a while.
  // They must not call Leave, nor destroy the membership.
  std::function<void(uint32_t partition)> on_gained;
  std::function<void(uint32_t partition)> on_lost;
  // At most once, after all partitions were lost: the node is out for good, as when another process has taken its id.
  std::function<void(const std::string& why)> on_expelled;
};

// A node's place in a cluster. Destroying it does as Leave does, but the node's partitions wait for it for one session.
// Thread-safe.
class Membership : public Roster {
 public:
  // Announces this node as the owner of a partition that it has gained, until that is lost or this is called with
  // false. Does nothing for another partition. It does not wait.
  virtual void SetServing(uint32_t partition, bool is_serving) = 0;

  // Set while this node is the one to do a duty, such as a rule group; to another value whenever another node may have
  // had it in between. It is never set on two nodes at once, even if one was frozen or cut off; for a moment it may be
  // set on none. Ask before each act. It does not wait.
  virtual std::optional<int64_t> TermOf(std::string_view duty) const = 0;

  // Withdraws the node's announcements and leaves both groups, so that others take over at once. It waits for a running
  // callback, and no other follows. It gives up on the brokers after a few seconds, and does not throw.
  virtual void Leave() = 0;

  // All that have announced themselves, this one too, by id. It does not wait.
  virtual std::vector<NodeStatus> Nodes() const = 0;
  // Why this node is out of touch with its groups, or empty. It does not wait.
  virtual std::string trouble() const = 0;

  // Small values that every node keeps in RAM, such as the state of alerts. Put is durable on return, and an empty
  // value removes the key. Get sees every Put that has returned, on any node. Both throw kUnavailable, and Put
  // kLimitExceeded for a value that fits no message, which by default holds about 1 MB.
  virtual void Put(std::string_view key, std::string_view value) = 0;
  virtual std::optional<std::string> Get(std::string_view key, const Interrupt& interrupt) = 0;
};

// Returns once it has read what the others have announced; partitions come later. Throws as OpenKafkaLog does, and
// kBadInput if a running process has the node's id.
std::unique_ptr<Membership> JoinCluster(const KafkaCluster& cluster, MembershipOptions options,
                                        const Interrupt& interrupt = {});

}  // namespace kiln::cluster
