#include "net/curl_multi.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "net/transfer.h"

namespace kiln::net {
namespace {

// Idle connections may take half of the descriptors; the store and the server need the rest.
long ConnectionsMax() {
  rlimit limit = {};
  KILN_CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  return static_cast<long>(std::min<rlim_t>(limit.rlim_cur / 2, 1 << 20));
}

}  // namespace

CurlMulti::Descriptor::Descriptor(int opened) : number(opened) {
  if (opened < 0) {
    throw Error(ErrorKind::kUnavailable, "cannot start an HTTP client: " + std::generic_category().message(errno));
  }
}

CurlMulti::Descriptor::~Descriptor() { close(number); }

CurlMulti::CurlMulti() : epoll_(epoll_create1(EPOLL_CLOEXEC)), wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  InitialiseCurl();
  handle_.reset(curl_multi_init());
  KILN_CHECK(handle_ != nullptr);
  const auto set = [&](CURLMoption option, auto value) {
    KILN_CHECK(curl_multi_setopt(handle_.get(), option, value) == CURLM_OK);
  };
  set(CURLMOPT_SOCKETFUNCTION, WatchSocket);
  set(CURLMOPT_SOCKETDATA, this);
  set(CURLMOPT_TIMERFUNCTION, SetTimer);
  set(CURLMOPT_TIMERDATA, this);
  set(CURLMOPT_MAXCONNECTS, ConnectionsMax());
  epoll_event event{.events = EPOLLIN, .data = {.fd = wakeup_.number}};
  KILN_CHECK(epoll_ctl(epoll_.number, EPOLL_CTL_ADD, wakeup_.number, &event) == 0);
}

// Reporting a failure would end every transfer; this way only the one on this socket times out.
int CurlMulti::WatchSocket(CURL* /*transfer*/, curl_socket_t socket, int what, void* multi, void* /*unused*/) noexcept {
  const int epoll = static_cast<CurlMulti*>(multi)->epoll_.number;
  epoll_event event{.data = {.fd = socket}};
  if (what == CURL_POLL_IN || what == CURL_POLL_INOUT) event.events |= EPOLLIN;
  if (what == CURL_POLL_OUT || what == CURL_POLL_INOUT) event.events |= EPOLLOUT;
  if (event.events == 0) {
    epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
  } else if (epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event) != 0) {
    epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event);
  }
  return 0;
}

int CurlMulti::SetTimer(CURLM* /*handle*/, long timeout_ms, void* multi) noexcept {
  auto& timer = static_cast<CurlMulti*>(multi)->timer_;
  timer.reset();
  if (timeout_ms >= 0) timer = Clock::now() + std::chrono::milliseconds(timeout_ms);
  return 0;
}

void CurlMulti::Add(CURL* transfer) {
  if (const CURLMcode result = curl_multi_add_handle(handle_.get(), transfer); result != CURLM_OK) {
    throw Error(ErrorKind::kUnavailable, curl_multi_strerror(result));
  }
}

void CurlMulti::Remove(CURL* transfer) { curl_multi_remove_handle(handle_.get(), transfer); }

std::vector<std::pair<CURL*, CURLcode>> CurlMulti::Turn() {
  int64_t wait_ms = -1;
  if (timer_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*timer_ - Clock::now());
    wait_ms = std::clamp<int64_t>(left.count(), 0, INT32_MAX);
  }
  std::array<epoll_event, 128> events;
  const int ready = epoll_wait(epoll_.number, events.data(), events.size(), static_cast<int>(wait_ms));
  int running = 0;
  for (int i = 0; i < ready; ++i) {
    const uint32_t happened = events[i].events;
    if (eventfd_t count = 0; events[i].data.fd == wakeup_.number) {
      eventfd_read(wakeup_.number, &count);
      continue;
    }
    const int flags = ((happened & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                      ((happened & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
                      ((happened & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0);
    curl_multi_socket_action(handle_.get(), events[i].data.fd, flags, &running);
  }
  if (timer_ && *timer_ <= Clock::now()) {
    timer_.reset();
    curl_multi_socket_action(handle_.get(), CURL_SOCKET_TIMEOUT, 0, &running);
  }
  std::vector<std::pair<CURL*, CURLcode>> ended;
  for (int left = 0; const CURLMsg* message = curl_multi_info_read(handle_.get(), &left);) {
    if (message->msg == CURLMSG_DONE) ended.emplace_back(message->easy_handle, message->data.result);
  }
  return ended;
}

void CurlMulti::Wake() const { eventfd_write(wakeup_.number, 1); }

}  // namespace kiln::net
