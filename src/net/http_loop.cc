#include "net/http_loop.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "base/error.h"
#include "net/curl_multi.h"
#include "net/token_cache.h"
#include "net/transfer.h"
#include "net/url.h"

namespace kiln::net {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kRedirectsMax = 10;
constexpr std::string_view kCanceled = "the request was canceled";

// The headers that only the server first asked may see, but for an OAuth2 token.
Fields Credentials(const HttpOptions& options, const Url& url) {
  const auto basic = [](const std::string& user, const std::string& password) {
    return "Basic " + absl::Base64Escape(user + ':' + password);
  };
  Fields headers;
  if (options.basic_auth) {
    headers.emplace_back("Authorization",
                         basic(options.basic_auth->username.Read(), options.basic_auth->password.Read()));
  } else if (options.authorization && !options.authorization->credentials.empty()) {
    headers.emplace_back("Authorization",
                         options.authorization->type + ' ' + options.authorization->credentials.Read());
  } else if (!options.oauth2 && !url.user.empty()) {
    headers.emplace_back("Authorization", basic(url.user, url.password));
  }
  for (const ExtraHeader& header : options.headers) headers.emplace_back(header.name, header.value.Read());
  return headers;
}

// The same server, or the same host after a step up to TLS.
bool MaySeeCredentials(const Url& from, const Url& to) {
  const auto port = [](const Url& url) { return !url.port.empty() ? url.port : url.scheme == "http" ? "80" : "443"; };
  return from.host == to.host && (from.scheme == to.scheme ? port(from) == port(to) : to.scheme == "https");
}

// Null unless `reply` is a redirect.
const std::string* Location(const Reply& reply) {
  if ((reply.status < 301 || reply.status > 303) && reply.status != 307 && reply.status != 308) return nullptr;
  const auto found = std::ranges::find(reply.headers, "location", &Fields::value_type::first);
  return found == reply.headers.end() ? nullptr : &found->second;
}

}  // namespace

class HttpLoop::Core {
 public:
  ~Core() {
    thread_.request_stop();
    multi_.Wake();
    thread_.join();
  }

  Ticket Start(Request request, std::function<void(Reply)> done) {
    auto job = std::make_unique<Job>(std::move(request), std::move(done));
    const std::lock_guard lock(mutex_);
    job->ticket = ++last_ticket_;
    arrivals_.push_back(std::move(job));
    if (arrivals_.size() == 1) multi_.Wake();
    return last_ticket_;
  }

  void Cancel(Ticket ticket) {
    const std::lock_guard lock(mutex_);
    cancellations_.push_back(ticket);
    multi_.Wake();
  }

 private:
  struct Job {
    Job(Request asked, std::function<void(Reply)> then) : request(std::move(asked)), done(std::move(then)) {}

    Request request;
    std::function<void(Reply)> done;
    Ticket ticket = 0;
    Clock::time_point start = Clock::now();
    Url url;  // After the redirects so far.
    int redirects = 0;
    Fields credentials;
    Transfer transfer;
  };

  void Run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      for (const auto& [handle, result] : multi_.Turn()) {
        Job* job = nullptr;
        curl_easy_getinfo(handle, CURLINFO_PRIVATE, &job);
        Attempt(*job, [&, code = result] { Receive(*job, code); });
      }
      TakeOrders();
    }
    do {
      while (!jobs_.empty()) End(*jobs_.begin()->second, {.error = std::string(kCanceled)});
    } while (TakeOrders());
  }

  // False if no request has arrived.
  bool TakeOrders() {
    std::unique_lock lock(mutex_);
    std::vector<std::unique_ptr<Job>> arrivals = std::exchange(arrivals_, {});
    const std::vector<Ticket> cancellations = std::exchange(cancellations_, {});
    lock.unlock();
    for (std::unique_ptr<Job>& arrival : arrivals) {
      Job& job = *arrival;
      jobs_.emplace(job.ticket, std::move(arrival));
      Attempt(job, [&] { Begin(job); });
    }
    for (const Ticket ticket : cancellations) {
      if (const auto job = jobs_.find(ticket); job != jobs_.end()) End(*job->second, {.error = std::string(kCanceled)});
    }
    return !arrivals.empty();
  }

  // A step may end the job, but not before it throws.
  template <typename Step>
  void Attempt(Job& job, Step&& step) {
    try {
      step();
    } catch (const std::exception& error) {
      End(job, {.error = error.what()});
    }
  }

  void Begin(Job& job) {
    if (!job.request.options) job.request.options = std::make_shared<HttpOptions>();
    std::optional<Url> url = Url::Parse(job.request.url);
    if (!url) throw Error(ErrorKind::kBadInput, "malformed URL");
    job.url = std::move(*url);
    const HttpOptions& options = *job.request.options;
    job.credentials = Credentials(options, job.url);
    if (!options.oauth2) return Send(job);
    tokens_.Get(*options.oauth2, job.request.timeout_ms,
                [this, ticket = job.ticket](const std::string& authorization, const std::string& error) {
                  const auto found = jobs_.find(ticket);
                  if (found == jobs_.end()) return;
                  Job& waiting = *found->second;
                  if (!error.empty()) return End(waiting, {.error = error});
                  waiting.credentials.emplace_back("Authorization", authorization);
                  Attempt(waiting, [&] { Send(waiting); });
                });
  }

  void Send(Job& job) {
    const Request& request = job.request;
    Request hop{.url = job.url.Text(),
                .options = request.options,
                .headers = job.credentials,
                .reply_bytes_max = request.reply_bytes_max,
                .accept_gzip = request.accept_gzip};
    hop.headers.insert(hop.headers.end(), request.headers.begin(), request.headers.end());
    if (request.body) hop.headers.emplace_back("Expect", "");
    if (request.timeout_ms > 0) {
      const auto spent = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - job.start);
      hop.timeout_ms = std::max<int64_t>(1, request.timeout_ms - spent.count());
    }
    job.transfer.Prepare(hop, request.body);
    curl_easy_setopt(job.transfer.handle(), CURLOPT_PRIVATE, &job);
    multi_.Add(job.transfer.handle());
  }

  void Receive(Job& job, CURLcode result) {
    Reply reply = job.transfer.Finish(result);
    const std::string* location = job.request.options->follow_redirects ? Location(reply) : nullptr;
    if (location == nullptr) return End(job, std::move(reply));

    if (++job.redirects > kRedirectsMax) {
      throw Error(ErrorKind::kUnavailable, fmt::format("stopped after {} redirects", kRedirectsMax));
    }
    std::optional<Url> next = job.url.Resolve(*location);
    if (!next || !next->IsHttp())
      throw Error(ErrorKind::kUnavailable, "redirected to what is not an http or https URL");
    if (!MaySeeCredentials(job.url, *next)) job.credentials.clear();
    if (reply.status <= 303) job.request.body.reset();
    job.url = std::move(*next);
    multi_.Remove(job.transfer.handle());
    Send(job);
  }

  void End(Job& job, Reply reply) noexcept {
    multi_.Remove(job.transfer.handle());
    const auto ended = jobs_.extract(job.ticket);
    job.done(std::move(reply));
  }

  CurlMulti multi_;

  std::mutex mutex_;
  Ticket last_ticket_ = 0;
  std::vector<std::unique_ptr<Job>> arrivals_;
  std::vector<Ticket> cancellations_;

  // Only the thread uses these.
  std::unordered_map<Ticket, std::unique_ptr<Job>> jobs_;
  TokenCache tokens_{
      [this](Request request, std::function<void(Reply)> done) { Start(std::move(request), std::move(done)); }};

  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

HttpLoop::HttpLoop() : core_(std::make_unique<Core>()) {}

HttpLoop::~HttpLoop() = default;

HttpLoop::Ticket HttpLoop::Start(Request request, std::function<void(Reply)> done) {
  return core_->Start(std::move(request), std::move(done));
}

void HttpLoop::Cancel(Ticket ticket) { core_->Cancel(ticket); }

Reply HttpLoop::Fetch(Request request, const std::stop_token& stop) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> reply = promise->get_future();
  const Ticket ticket = Start(std::move(request), [promise](Reply answer) { promise->set_value(std::move(answer)); });
  const std::stop_callback cancel(stop, [&] { Cancel(ticket); });
  return reply.get();
}

}  // namespace kiln::net
