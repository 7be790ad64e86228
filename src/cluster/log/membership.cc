#include "cluster/log/membership.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cluster/log/bulletin.h"
#include "cluster/log/group_member.h"
#include "model/labels.h"

namespace kiln::cluster {
namespace {

constexpr int64_t kSessionMsMin = 100;
constexpr int64_t kCallWaitMsMax = kSecondMs;
constexpr std::chrono::seconds kFarewellTime{2};

void CheckNodeName(std::string_view what, std::string_view name) {
  if (!name.empty() && FitsKafkaName(name)) return;
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} must have 1 to {} letters, digits, '.', '_' and '-'", what, kKafkaNameBytesMax));
}

uint64_t RandomProcessNumber() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

class KafkaMembership : public Membership {
 public:
  KafkaMembership(const KafkaCluster& cluster, MembershipOptions options, const Interrupt& interrupt)
      : options_(std::move(options)),
        bulletin_(cluster, self(), process_, interrupt, [this] { Wake(); }),
        replicas_(cluster, GroupOptions(fmt::format("{}.set.{}", cluster.name, self().replica_set))),
        duties_(cluster, GroupOptions(cluster.name + ".duties")) {}

  ~KafkaMembership() override { Stop(/*leaves=*/false); }

  void Join(const Interrupt& interrupt) {
    bulletin_.AwaitEnd(interrupt);
    RequireIdUnused(interrupt);
    if (options_.admit) options_.admit(*this);
    for (const std::string& name : self().live_rule_names)
      bulletin_.Post(kLiveRuleKey, name, EncodeValue(""), interrupt);
    known_challenges_ = FromReading(&Bulletin::Reading::challenges);
    has_announced_ = true;
    AnnounceAndRenew({}, interrupt);
    if (options_.admit) options_.admit(*this);
    // A predecessor may be only frozen. Whenever it thaws, it cannot renew its hold on the id from now on.
    if (FromReading(&Bulletin::Reading::has_predecessor)) duties_begin_ms_ = UptimeMs() + options_.session_ms;
    replicas_.Start();
    duties_.Start();
    announcing_ = std::thread([this] { KeepAnnouncing(); });
    calling_back_ = std::thread([this] { KeepCallingBack(); });
  }

  void Leave() override { Stop(/*leaves=*/true); }

  std::vector<std::vector<Owner>> Owners() const override { return FromDirectory(&Directory::Owners); }
  std::vector<std::string> LiveRuleNames() const override { return FromDirectory(&Directory::LiveRuleNames); }
  std::vector<NodeStatus> Nodes() const override { return FromDirectory(&Directory::Nodes); }

  void SetServing(uint32_t partition, bool is_serving) override {
    {
      const std::lock_guard lock(mutex_);
      if (!is_serving) epochs_.erase(partition);
      if (is_serving && gained_.contains(partition)) epochs_.try_emplace(partition, kNoEpoch);
    }
    Wake();
  }

  std::optional<int64_t> TermOf(std::string_view duty) const override {
    const int64_t now_ms = UptimeMs();
    if (now_ms < duties_begin_ms_ || now_ms >= id_lease_end_ms_) return std::nullopt;
    return duties_.TermOf(PartitionOf(duty, bulletin_.partitions()));
  }

  std::string trouble() const override {
    std::string trouble = Expulsion();
    if (trouble.empty()) trouble = replicas_.trouble();
    return trouble.empty() ? duties_.trouble() : trouble;
  }

  void Put(std::string_view key, std::string_view value) override {
    bulletin_.Post(kValueKey, key, value.empty() ? "" : EncodeValue(value), {});
  }

  std::optional<std::string> Get(std::string_view key, const Interrupt& interrupt) override {
    bulletin_.AwaitEnd(interrupt);
    return bulletin_.WithReading([&](const Bulletin::Reading& reading) { return reading.directory.ValueOf(key); });
  }

 private:
  static constexpr int64_t kNoEpoch = 0;

  const NodeFacts& self() const { return options_.self; }

  GroupMember::Options GroupOptions(std::string group) {
    return {std::move(group), self().id, options_.session_ms, [this] { Wake(); }};
  }

  template <typename Answer>
  Answer FromDirectory(Answer (Directory::*question)() const) const {
    return bulletin_.WithReading([&](const Bulletin::Reading& reading) { return (reading.directory.*question)(); });
  }

  void Wake() {
    announcer_wakeup_.Notify();
    callback_wakeup_.Notify();
  }

  template <typename Member>
  Member FromReading(Member Bulletin::Reading::* member) const {
    return bulletin_.WithReading([&](const Bulletin::Reading& reading) { return reading.*member; });
  }

  std::string Expulsion() const { return FromReading(&Bulletin::Reading::failure); }

  // The younger of two processes keeps an id. Lest that expel a healthy node, this calls for it: it answers at once.
  void RequireIdUnused(const Interrupt& interrupt) {
    const auto namesake = [this] {
      return bulletin_.WithReading([&](const Bulletin::Reading& reading) {
        const Announcement* found = reading.directory.Find(self().id);
        return found == nullptr || found->has_stopped ? std::nullopt : std::optional(*found);
      });
    };
    if (!namesake()) return;
    const int64_t called = bulletin_.Post(kCallKey, self().id, "", interrupt);
    bulletin_.AwaitPosition(called, interrupt);
    const auto deadline = Clock::now() + std::chrono::milliseconds(std::min(options_.session_ms / 4, kCallWaitMsMax));
    for (; Clock::now() < deadline; interrupt.Check()) {
      announcer_wakeup_.WaitUntil(Clock::now() + kWaitSlice);
      if (const std::optional<Announcement> other = namesake(); other && other->position >= called) {
        throw Error(ErrorKind::kBadInput,
                    fmt::format("the node id {} is in use by the process at {}; give each node its own", self().id,
                                other->facts.url));
      }
    }
  }

  // Completes and posts it.
  int64_t Announce(Announcement announcement, const Interrupt& interrupt) {
    announcement.facts = self();
    announcement.process = process_;
    announcement.session_ms = options_.session_ms;
    announcement.birth = FromReading(&Bulletin::Reading::birth);
    announcement.position = FromReading(&Bulletin::Reading::position);
    return bulletin_.Post(kNodeKey, self().id, EncodeAnnouncement(announcement), interrupt);
  }

  // A younger process with this id would be read before the announcement, unless it began after that was sent.
  void AnnounceAndRenew(const Announcement& announcement, const Interrupt& interrupt) {
    const int64_t sent_ms = UptimeMs();
    bulletin_.AwaitPosition(Announce(announcement, interrupt), interrupt);
    if (Expulsion().empty()) id_lease_end_ms_ = sent_ms + LeaseMsOf(options_.session_ms);
  }

  // An epoch is a position in the topic, so it is above all that were read there. Only the holder of the lease takes a
  // new one: the true owner outbids a stale claim, and is not outbid in turn.
  Announcement Claims() {
    const std::set<uint32_t> assigned = replicas_.partitions();
    Announcement claims{.assigned = {assigned.begin(), assigned.end()}};
    const std::lock_guard lock(mutex_);
    for (auto& claim : epochs_) {
      if (!assigned.contains(claim.first)) continue;
      bulletin_.WithReading([&](const Bulletin::Reading& reading) {
        const bool is_outdated =
            claim.second == kNoEpoch || reading.directory.HasRival(self(), claim.first, claim.second);
        if (is_outdated && replicas_.TermOf(claim.first)) claim.second = reading.position + 1;
      });
      if (claim.second != kNoEpoch) claims.epochs.insert(claim);
    }
    return claims;
  }

  void KeepAnnouncing() {
    const Interrupt until_stopped(0, [this] { return is_stopping_.load(); });
    const std::chrono::milliseconds interval(options_.session_ms / kAnnouncementsPerSession);
    Announcement posted;
    for (Clock::time_point due = Clock::now() + interval; !is_stopping_ && Expulsion().empty();) {
      const uint64_t challenges = FromReading(&Bulletin::Reading::challenges);
      const bool is_challenged = std::exchange(known_challenges_, challenges) != challenges;
      Announcement claims = Claims();
      if (!is_challenged && Clock::now() < due && claims.assigned == posted.assigned &&
          claims.epochs == posted.epochs) {
        announcer_wakeup_.WaitUntil(due);
        continue;
      }
      try {
        due = Clock::now() + interval;
        AnnounceAndRenew(claims, until_stopped);
        posted = std::move(claims);
      } catch (const Error& error) {
        if (!is_stopping_) WarnOfKafka(error.what());
        due = Clock::now();
      }
      std::this_thread::sleep_for(kWaitSlice);  // Changes gather meanwhile.
    }
  }

  template <typename Callback, typename Argument>
  static void CallBack(const Callback& callback, const Argument& argument) {
    try {
      if (callback) callback(argument);
    } catch (const std::exception& error) {
      LogError(fmt::format("cannot follow a change in the cluster: {}", error.what()));
    }
  }

  // One at a time, and losses first. False if there is none.
  bool CallBackOneChange(const std::set<uint32_t>& assigned) {
    std::unique_lock lock(mutex_);
    const auto lost = std::ranges::find_if(gained_, [&](uint32_t held) { return !assigned.contains(held); });
    const auto gained = std::ranges::find_if(assigned, [&](uint32_t given) { return !gained_.contains(given); });
    const bool is_loss = lost != gained_.end();
    if (!is_loss && gained == assigned.end()) return false;
    const uint32_t partition = is_loss ? *lost : *gained;
    if (is_loss) {
      gained_.erase(partition);
      epochs_.erase(partition);
    } else {
      gained_.insert(partition);
    }
    lock.unlock();
    CallBack(is_loss ? options_.on_lost : options_.on_gained, partition);
    return true;
  }

  void KeepCallingBack() {
    while (!is_stopping_) {
      const std::string expulsion = Expulsion();
      if (!expulsion.empty()) StopGroups(/*leaves=*/true);
      if (CallBackOneChange(expulsion.empty() ? replicas_.partitions() : std::set<uint32_t>())) continue;
      if (!expulsion.empty()) {
        LogError(expulsion);
        return CallBack(options_.on_expelled, expulsion);
      }
      callback_wakeup_.WaitUntil(Clock::now() + std::chrono::minutes(1));
    }
  }

  // Duties cost nothing to move, so they never wait for a node.
  void StopGroups(bool leaves) {
    replicas_.Stop(leaves);
    duties_.Stop(/*leaves=*/true);
  }

  void Stop(bool leaves) {
    const std::lock_guard lock(stopping_);
    if (is_stopping_.exchange(true)) return;
    Wake();
    StopGroups(leaves);
    if (announcing_.joinable()) announcing_.join();
    // The key of an expelled node may be another's by now.
    if (has_announced_ && Expulsion().empty()) {
      const Clock::time_point deadline = Clock::now() + kFarewellTime;
      try {
        Announce({.has_stopped = true}, Interrupt(0, [&] { return Clock::now() >= deadline; }));
      } catch (const Error&) {
        LogWarning("cannot tell the cluster that this node stops");
      }
    }
    replicas_.AwaitStop();
    duties_.AwaitStop();
    if (calling_back_.joinable()) calling_back_.join();
  }

  const MembershipOptions options_;
  const uint64_t process_ = RandomProcessNumber();
  stream::Wakeup announcer_wakeup_;
  stream::Wakeup callback_wakeup_;
  Bulletin bulletin_;
  GroupMember replicas_;
  GroupMember duties_;

  std::mutex mutex_;                    // Guards these two.
  std::set<uint32_t> gained_;           // As the callbacks have told it.
  std::map<uint32_t, int64_t> epochs_;  // Of those that it serves.

  bool has_announced_ = false;
  uint64_t known_challenges_ = 0;
  std::atomic<int64_t> duties_begin_ms_ = 0;
  std::atomic<int64_t> id_lease_end_ms_ = 0;
  std::mutex stopping_;
  std::atomic<bool> is_stopping_ = false;
  std::thread announcing_;
  std::thread calling_back_;
};

}  // namespace

bool FitsKafkaName(std::string_view text) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-'; };
  return text.size() <= kKafkaNameBytesMax && std::ranges::all_of(text, is_allowed);
}

std::unique_ptr<Membership> JoinCluster(const KafkaCluster& cluster, MembershipOptions options,
                                        const Interrupt& interrupt) {
  CheckNodeName("a node's id", options.self.id);
  CheckNodeName("the name of a replica set", options.self.replica_set);
  if (options.session_ms < kSessionMsMin || options.session_ms > kHourMs) {
    throw Error(ErrorKind::kBadInput, fmt::format("a node's session must last from {} to {}",
                                                  FormatDuration(kSessionMsMin), FormatDuration(kHourMs)));
  }
  auto membership = std::make_unique<KafkaMembership>(cluster, std::move(options), interrupt);
  membership->Join(interrupt);
  return membership;
}

}  // namespace kiln::cluster
