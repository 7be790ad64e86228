#pragma once

#include <curl/curl.h>

#include <chrono>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace kiln::net {

// libcurl's multi interface on epoll, so that a turn costs as much as the sockets that are ready, however many wait.
// Only Wake is thread-safe.
class CurlMulti {
 public:
  // Throws kUnavailable if the process is out of descriptors.
  CurlMulti();
  CurlMulti(const CurlMulti&) = delete;
  CurlMulti& operator=(const CurlMulti&) = delete;

  // Throws kUnavailable.
  void Add(CURL* transfer);
  // Does nothing if it has not been added.
  void Remove(CURL* transfer);

  // Waits for a socket, a timer or Wake, and does the work that is due. Returns the transfers that have ended, which
  // are still to be removed.
  std::vector<std::pair<CURL*, CURLcode>> Turn();
  void Wake() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Descriptor {
    explicit Descriptor(int opened);
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number;
  };

  static int WatchSocket(CURL* transfer, curl_socket_t socket, int what, void* multi, void* unused) noexcept;
  static int SetTimer(CURLM* handle, long timeout_ms, void* multi) noexcept;

  Descriptor epoll_;
  Descriptor wakeup_;
  std::optional<Clock::time_point> timer_;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> handle_{nullptr, curl_multi_cleanup};
};

}  // namespace kiln::net
