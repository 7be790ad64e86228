#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "net/http_loop.h"

namespace kiln::end_to_end {

// One client that writes, and one that queries and checks each answer, until this ends. Thread-safe.
class Traffic {
 public:
  // Counts events, so it shows one that was taken twice.
  static constexpr std::string_view kLiveWindow = "- {name: hits, match: hit, bin: 1s, window: 20s, drop_raw: true}\n";

  // Sends writes and queries there from now on.
  void Open(const std::string& id, const std::string& url);
  // Returns once the node has no query. Writes go on, and move to another node when it fails them.
  void StopAsking(const std::string& id);
  // While this is on, a query may be refused; and yet none may be answered wrongly.
  void AllowRefusals(bool allows);

  // Returns once several more writes have been acknowledged, and several more queries answered.
  void AwaitProgress();
  // Returns once the last write has been acknowledged.
  void Stop();
  // After that: holds a node to every sample that was written.
  void ExpectAllAt(const std::string& url);

 private:
  void KeepWriting(const std::stop_token& stop);
  void KeepAsking(const std::stop_token& stop);
  void Check(const std::string& url, uint64_t turn);
  std::string NextUrl(const std::map<std::string, std::string>& urls, uint64_t turn);
  net::Reply Ask(const std::string& url, const std::string& query, uint64_t write);

  net::HttpLoop http_;
  std::mutex urls_mutex_;
  std::map<std::string, std::string> written_urls_;  // By id.
  std::map<std::string, std::string> asked_urls_;
  std::atomic<bool> allows_refusals_ = false;
  std::atomic<uint64_t> acknowledged_ = 0;  // Writes are numbered from 1, and are sent one at a time.
  std::atomic<uint64_t> turns_ = 0;         // Of the client that queries.
  std::atomic<uint64_t> answered_ = 0;
  std::jthread writer_{[this](const std::stop_token& stop) { KeepWriting(stop); }};
  std::jthread asker_{[this](const std::stop_token& stop) { KeepAsking(stop); }};
};

}  // namespace kiln::end_to_end
