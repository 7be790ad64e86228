#include "cluster/log/directory.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/expect_error.h"

namespace kiln::cluster {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class DirectoryTest : public testing::Test {
 protected:
  static constexpr uint64_t kOwnProcess = 7;
  static constexpr int64_t kSessionMs = 3000;

  // The first letter of a node's id is its replica set.
  void Hear(const std::string& id, std::map<uint32_t, int64_t> epochs, bool has_stopped = false) {
    const Announcement announcement = {.facts = {id, id.substr(0, 1), "http://" + id},
                                       .process = id == "self" ? kOwnProcess : 1,
                                       .session_ms = kSessionMs,
                                       .has_stopped = has_stopped,
                                       .epochs = std::move(epochs)};
    directory.Apply("node/" + id, {.time_ms = now_ms, .bytes = EncodeAnnouncement(announcement)});
  }

  void HearSelfAfter(int64_t pause_ms) {
    now_ms += pause_ms;
    Hear("self", {});
  }

  std::vector<std::string> OwnersOf(uint32_t partition) const {
    const std::vector<std::vector<Owner>> all = directory.Owners();
    std::vector<std::string> owners;
    for (const Owner& owner : all.at(partition)) owners.push_back(fmt::format("{} {}", owner.url, owner.epoch));
    return owners;
  }

  Directory directory{2, kOwnProcess};
  int64_t now_ms = 1'000'000;
};

TEST_F(DirectoryTest, TheHighestEpochOfEachSetOwns) {
  Hear("b1", {{0, 2}, {5, 2}});
  Hear("a2", {{0, 9}});
  Hear("a1", {{0, 4}, {1, 4}});
  EXPECT_THAT(OwnersOf(0), ElementsAre("http://a2 9", "http://b1 2"));
  EXPECT_THAT(OwnersOf(1), ElementsAre("http://a1 4"));
  EXPECT_TRUE(directory.HasRival({"a1", "a"}, 0, 9));
  EXPECT_FALSE(directory.HasRival({"a1", "a"}, 0, 10));
  EXPECT_FALSE(directory.HasRival({"b1", "b"}, 0, 2));

  Hear("a2", {}, /*has_stopped=*/true);
  EXPECT_THAT(OwnersOf(0), ElementsAre("http://a1 4", "http://b1 2"));
  EXPECT_EQ(directory.Nodes().at(1).state, NodeStatus::State::kStopped);
}

TEST_F(DirectoryTest, ASilentNodeOwnsNothingButAnOutageSilencesNobody) {
  Hear("a1", {{0, 1}});
  HearSelfAfter(0);
  HearSelfAfter(kHourMs);
  for (int i = 0; i < 4; ++i) HearSelfAfter(kSessionMs / kAnnouncementsPerSession);
  EXPECT_THAT(OwnersOf(0), ElementsAre("http://a1 1"));
  HearSelfAfter(kSessionMs / kAnnouncementsPerSession);
  EXPECT_THAT(OwnersOf(0), IsEmpty());
  EXPECT_EQ(directory.Nodes().at(0).state, NodeStatus::State::kSilent);
  Hear("a1", {{0, 1}});
  EXPECT_THAT(OwnersOf(0), ElementsAre("http://a1 1"));
}

TEST_F(DirectoryTest, ANewcomerKnowsWhoFellSilentBeforeIt) {
  Hear("a0", {{0, 1}});
  now_ms += kDayMs;
  Hear("a1", {{0, 2}});
  now_ms += kMinuteMs;
  Hear("a2", {{1, 3}});
  HearSelfAfter(kSessionMs);
  EXPECT_THAT(OwnersOf(0), IsEmpty());
  EXPECT_THAT(OwnersOf(1), ElementsAre("http://a2 3"));
  EXPECT_EQ(directory.Nodes().at(0).facts.id, "a1");
}

TEST_F(DirectoryTest, DamageChangesNothing) {
  directory.Apply("value/k", {.bytes = EncodeValue("sound")});
  const std::string damaged = EncodeValue("other").replace(18, 1, "!");
  for (const char* key : {"value/k", "node/a1"}) {
    EXPECT_EQ(ErrorOf(ErrorKind::kCorrupt, [&] { directory.Apply(key, {.bytes = damaged}); }), "its checksum is wrong");
  }
  EXPECT_EQ(directory.ValueOf("k"), "sound");
  EXPECT_THAT(directory.Nodes(), IsEmpty());
}

}  // namespace
}  // namespace kiln::cluster
