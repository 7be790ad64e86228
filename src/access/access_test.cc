#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <thread>

#include "access/fair_queue.h"
#include "access/testing.h"
#include "base/expect_error.h"
#include "net/read_file.h"

namespace kiln::access {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string TextOf(const TestTokens& tokens) { return net::ReadFile(tokens.path(), 1 << 20); }
void Overwrite(const TestTokens& tokens, std::string_view text) { Env::System().Create(tokens.path())->Append(text); }

TEST(TokenFile, HoldsNoSecretAndIsItsOwnersAlone) {
  const TestTokens tokens;
  const std::string secret = tokens.Add("eu", "write, read", R"( {region="eu", team=~"a b|#"} )", {.sample_rate = 7});
  EXPECT_THAT(secret, testing::MatchesRegex("kiln_[0-9a-f]{64}"));
  EXPECT_THAT(TextOf(tokens), Not(HasSubstr(secret.substr(5))));
  EXPECT_THAT(TextOf(tokens),
              HasSubstr(R"(eu read,write 1970-01-01T00:00:00Z - 7 {region="eu", team=~"a b|#"} sha256:)"));
  using enum std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(tokens.path()).permissions(), owner_read | owner_write);

  const std::string saved_on_windows = "\xEF\xBB\xBF" + absl::StrReplaceAll(TextOf(tokens), {{"\n", " \r\n\r\n"}});
  EXPECT_EQ(FormatTokens(ParseTokens(saved_on_windows, "")), TextOf(tokens));
}

// Such a line must go on working in every later release.
TEST(TokenFile, ReadsTheFirstFormat) {
  const TestTokens tokens;
  Overwrite(tokens, R"(eu read,write 2026-01-01T00:00:00Z - 7 {region="eu"} )"
                    "sha256:9c2a3bbb295e932b84941244406ae3319e726f59bf961611d597976400b4aca2\n");
  const std::shared_ptr<Keyring> keyring = tokens.NewKeyring();
  const auto token = keyring->Find("kiln_0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef").token;
  ASSERT_NE(token, nullptr);
  EXPECT_EQ(token->name, "eu");
}

TEST(TokenFile, NamesABadLineWithoutRepeatingIt) {
  const std::string hash = " sha256:" + std::string(64, 'a');
  const std::string good = "a read 2026-01-01T00:00:00Z - - -" + hash + '\n';
  for (const std::string& bad :
       {std::string("kiln_s3cret"), "b s3cret 2026-01-01T00:00:00Z - - -" + hash, "b read s3cret - - -" + hash,
        "b read 2026-01-01T00:00:00Z s3cret - -" + hash, "b read 2026-01-01T00:00:00Z - - {s3cret" + hash,
        "b read 2026-01-01T00:00:00Z - -" + hash, "b read 2026-01-01T00:00:00Z - - {}" + hash}) {
    EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { ParseTokens(absl::StrCat(bad, "\n", good), "tokens"); }),
                testing::AllOf(HasSubstr("line 1 of tokens"), Not(HasSubstr("s3cret"))));
  }
  EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { ParseTokens(good + good, "tokens"); }), HasSubstr("same name"));
}

TEST(TokenFile, LosesNothingToConcurrentChanges) {
  const TestTokens tokens;
  {
    std::array<std::jthread, 8> threads;
    for (size_t i = 0; i < threads.size(); ++i)
      threads[i] = std::jthread([&, i] { tokens.Add(std::to_string(i), "read"); });
  }
  EXPECT_EQ(ReadTokens(tokens.path()).size(), 8U);
}

TEST(Token, TakesNoSelectorThatUnlabelledSeriesPass) {
  for (const char* selector : {"", "{}", R"({region!="us"})", R"({region=~".*"})", "{a=\"b\"}\nx admin", "sum(x)"}) {
    EXPECT_NE(ErrorOf(ErrorKind::kBadInput, [&] { Token().Narrow(selector); }), "no error") << selector;
  }
}

TEST(Keyring, FollowsItsFileAndNeverOpensAgain) {
  using enum Keyring::State;
  const TestTokens tokens;
  const std::shared_ptr<Keyring> keyring = tokens.NewKeyring();
  EXPECT_EQ(keyring->Status().state, kOpen);
  const std::string secret = tokens.Add("eu", "read", R"({region="eu"})");
  EXPECT_EQ(keyring->Find(secret).token->name, "eu");
  EXPECT_EQ(keyring->Find(secret + 'x').token, nullptr);

  const std::string whole = TextOf(tokens);
  for (size_t length = 0; length < whole.size() - 1; length += length < 100 ? 20 : 1) {
    Overwrite(tokens, whole.substr(0, length));
    EXPECT_NE(keyring->Status().state, kOpen) << length;
    EXPECT_EQ(keyring->Find(secret).token, nullptr) << length;
  }
  Overwrite(tokens, whole);
  EXPECT_EQ(keyring->Find(secret).token->selector, R"({region="eu"})");
  Overwrite(tokens, absl::StrReplaceAll(whole, {{"\"eu\"", "\"us\""}}));
  EXPECT_EQ(keyring->Find(secret).token->selector, R"({region="us"})");

  UpdateTokens(tokens.path(), [](std::vector<Token>& all) { all.clear(); });
  EXPECT_EQ(keyring->Status().state, kGuarded);
  EXPECT_EQ(tokens.NewKeyring()->Status().state, kGuarded);
  Overwrite(tokens, "");
  EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { tokens.NewKeyring(); }), HasSubstr("is empty"));
  std::filesystem::remove(tokens.path());
  EXPECT_EQ(keyring->Status().state, kBroken);
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { tokens.NewKeyring(); }), HasSubstr("is gone"));
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [] { Keyring(TestTokens().path(), true); }), HasSubstr("cannot read"));
}

// Null unless a slot is free for the tenant now.
FairQueue::Held TakeAtOnce(FairQueue& queue, std::string_view tenant) {
  return queue.Take(tenant, 0, [] {});
}

TEST(FairQueue, LeavesRoomForNewcomers) {
  FairQueue queue(20);
  std::vector<FairQueue::Held> held;
  const auto take_all = [&](std::string_view tenant) {
    const size_t before = held.size();
    while (FairQueue::Held slot = TakeAtOnce(queue, tenant)) held.push_back(std::move(slot));
    return held.size() - before;
  };
  EXPECT_EQ(take_all("a"), 10U);
  EXPECT_EQ(take_all("b"), 5U);
  EXPECT_EQ(take_all("c"), 3U);
  EXPECT_EQ(take_all("d"), 1U);
  held.clear();
  EXPECT_EQ(take_all(""), 20U);
}

TEST(FairQueue, ServesTenantsInTurnHoweverManyEachHasWaiting) {
  FairQueue queue(1);
  FairQueue::Held running = TakeAtOnce(queue, "a");
  std::string order;
  {
    std::vector<std::jthread> threads;
    for (const char tenant : std::string_view("aaaabbc")) {
      threads.emplace_back([&, tenant] {
        const FairQueue::Held slot = queue.Take({&tenant, 1}, 4, [] {});
        order += tenant;
      });
      while (queue.line().waiting < threads.size()) std::this_thread::yield();
    }
    EXPECT_EQ(queue.Take("a", 4, [] {}), nullptr);
    const auto give_up = [] { throw Error(ErrorKind::kTimeout, "late"); };
    EXPECT_EQ(ErrorOf(ErrorKind::kTimeout, [&] { queue.Take("d", 4, give_up); }), "late");
    running.reset();
  }
  EXPECT_EQ(order, "bcabaaa");
  EXPECT_EQ(queue.line().held + queue.line().waiting, 0U);
}

}  // namespace
}  // namespace kiln::access
