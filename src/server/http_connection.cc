#include "server/http_connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <boost/beast/http/status.hpp>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "server/errors.h"

namespace kiln::server {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using std::chrono::milliseconds;
using BeastText = boost::beast::string_view;

constexpr size_t kBufferBytes = 64 << 10;
constexpr int64_t kLingerMs = 2 * kSecondMs;
// Tools such as netcat close their side after the request, and still read. They get the answers that come this soon.
constexpr int64_t kHalfClosedGraceMs = 250;
// Content-Length is only a claim, so no more than this is set aside before the bytes arrive.
constexpr uint64_t kBodyReserveBytesMax = 16 << 20;
// An answer is sent in pieces, after each of which its client's pace is judged.
constexpr size_t kSentPieceBytes = 256 << 10;
constexpr int kRetryAfterSeconds = 1;

// Ends a request whose body has not all been read.
struct TurnedAway : std::exception {
  explicit TurnedAway(Response given) : answer(std::move(given)) {}
  Response answer;
};

std::string HeadOf(const Response& response, std::string_view connection) {
  fmt::memory_buffer head;
  const auto add = [&](std::string_view name, const auto& value) {
    fmt::format_to(fmt::appender(head), "{}: {}\r\n", name, value);
  };
  const std::string_view reason = http::obsolete_reason(http::int_to_status(response.status));
  fmt::format_to(fmt::appender(head), "HTTP/1.1 {} {}\r\n", response.status, reason);
  if (!response.content_type.empty()) add("Content-Type", response.content_type);
  if (response.stream) add("Transfer-Encoding", "chunked");
  if (!response.stream && response.status != 204 && response.status != 304) add("Content-Length", response.body.size());
  if (!connection.empty()) add("Connection", connection);
  if (response.status == 503 && !FindField(response.headers, "Retry-After")) add("Retry-After", kRetryAfterSeconds);
  for (auto [name, value] : response.headers) {
    std::ranges::replace_if(value, absl::ascii_iscntrl, ' ');
    add(name, value);
  }
  head.append(std::string_view("\r\n"));
  return fmt::to_string(head);
}

}  // namespace

// Builds one Request. Beast's own message type would limit the target and each header to 64 KiB.
class HttpConnection::Parser : public http::basic_parser<true> {
 public:
  Parser(const HttpLimits& limits, HttpLoad& load) : limits_(limits), load_(load) {
    header_limit(limits.header_bytes_max);
    body_limit(limits.body_bytes_max);
  }
  ~Parser() override {
    load_.bodies_bytes -= counted_bytes_;
    if (write_screen_ != nullptr) load_.write_bodies_bytes -= counted_bytes_;
  }

  // Call between the head and the body. Content-Length is only a claim, so nothing is counted yet.
  void CountAsWrite(WriteScreen& screen) {
    write_screen_ = &screen;
    CheckWriteBodies(load_.write_bodies_bytes + content_length().value_or(0));
  }

  Request& request() { return request_; }
  bool is_http_1_0() const { return version_ == 10; }

  // Returns how many of `bytes` it used, which is 0 if it needs more. Throws Refusal.
  size_t Consume(std::string_view bytes) {
    error_code error;
    const size_t used = put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
    if (error == http::error::header_limit) {
      throw Refusal(431,
                    fmt::format("the request's URL and headers are longer than {} bytes; send a long query by POST{}",
                                limits_.header_bytes_max, limits_.OrFlag(Limit::kHeaderBytes)));
    }
    if (error == http::error::body_limit) {
      throw Refusal(413, fmt::format("the request's body is longer than {} bytes; split it{}", limits_.body_bytes_max,
                                     limits_.OrFlag(Limit::kBodyBytes)));
    }
    if (error && error != http::error::need_more) throw Refusal(400, "malformed HTTP request: " + error.message());
    return used;
  }

 private:
  void CheckWriteBodies(uint64_t bytes) const {
    if (bytes <= limits_.write_bodies_bytes_max()) return;
    throw TurnedAway(write_screen_->TurnAway(
        request_, fmt::format("the writes in progress would hold more than {} bytes (send less at once{})",
                              limits_.write_bodies_bytes_max(), limits_.OrFlag(Limit::kBufferedBytes))));
  }

  void on_request_impl(http::verb, BeastText method, BeastText target, int version, error_code&) override {
    const size_t mark = target.find('?');
    request_.method = method;
    request_.path = target.substr(0, mark);
    if (mark != BeastText::npos) request_.query = target.substr(mark + 1);
    version_ = version;
  }
  void on_field_impl(http::field field, BeastText name, BeastText value, error_code&) override {
    if (field == http::field::transfer_encoding && !absl::EqualsIgnoreCase(value, "chunked")) {
      throw Refusal(400, "the only Transfer-Encoding that Kiln reads is chunked");
    }
    request_.headers.emplace_back(absl::AsciiStrToLower(std::string_view(name)), value);
  }
  void on_body_init_impl(const boost::optional<uint64_t>& length, error_code&) override {
    request_.body.reserve(std::min(length.value_or(0), kBodyReserveBytesMax));
  }
  size_t on_body_impl(BeastText bytes, error_code&) override {
    counted_bytes_ += bytes.size();
    const uint64_t held_bytes = load_.bodies_bytes += bytes.size();
    if (write_screen_ != nullptr) CheckWriteBodies(load_.write_bodies_bytes += bytes.size());
    if (held_bytes > limits_.all_bodies_bytes_max) {
      throw Refusal(503, fmt::format("the requests in progress hold more than {} bytes; try again{}",
                                     limits_.all_bodies_bytes_max, limits_.OrFlag(Limit::kBufferedBytes)));
    }
    request_.body.append(bytes);
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, BeastText bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, BeastText, int, error_code&) override {}
  void on_trailer_field_impl(http::field, BeastText, BeastText, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_chunk_header_impl(uint64_t, BeastText, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  const HttpLimits& limits_;
  HttpLoad& load_;
  WriteScreen* write_screen_ = nullptr;  // Set if the request is a write.
  uint64_t counted_bytes_ = 0;
  Request request_;
  int version_ = 11;
};

HttpConnection::HttpConnection(Socket socket, const HttpLimits& limits, HttpLoad& load, WriteScreen* screen)
    : socket_(std::move(socket)),
      limits_(limits),
      load_(load),
      screen_(screen),
      buffer_(kBufferBytes),
      pace_(limits.bytes_per_second_min) {
  socket_.SetTimeout(std::min(limits.silence_ms_max, limits.lag_ms_max));
}

void HttpConnection::Serve(const Handler& handler) {
  try {
    while (AwaitRequest()) {
      Parser parser(limits_, load_);
      ReadRequest(parser);
      const Stopwatch handling;
      parser.request().is_abandoned = [&] { return ClientHasLeft(handling); };
      const Response response = handler(parser.request());
      if (response.stream && parser.is_http_1_0()) {
        throw Refusal(505, "this answer needs HTTP/1.1, in which a client can tell whether it came whole");
      }
      const bool must_make_room = is_writer_ && load_.writers > limits_.lasting_writers_max();
      const bool goes_on = parser.keep_alive() && !finishing_ && !must_make_room;
      const std::string_view connection = !goes_on ? "close" : parser.is_http_1_0() ? "keep-alive" : "";
      if (!Send(response, parser.request().method != "HEAD", connection) || !goes_on) break;
    }
    socket_.ShutWriting();
  } catch (const TurnedAway& write) {
    Refuse(write.answer);
  } catch (const std::exception&) {
    Refuse(ErrorResponse(CurrentFailure(false)));
  }
}

void HttpConnection::Refuse(const Response& response) {
  socket_.SetTimeout(kLingerMs);
  Send(response, true, "close");
  socket_.ShutWriting();
  // Closing with input unread resets the connection, and the client may then never see the answer.
  const Stopwatch lingering;
  while (lingering.Seconds() * kSecondMs < kLingerMs && socket_.Receive(buffer_).value_or(0) > 0) {
  }
}

void HttpConnection::Finish() {
  finishing_ = true;
  if (idle_) socket_.ShutReading();
}

bool HttpConnection::MakeWay(Clock::time_point seen) {
  if (!dispensable_from_.compare_exchange_strong(seen, Clock::time_point::max())) return false;
  Abort();
  return true;
}

bool HttpConnection::AwaitRequest() {
  idle_ = true;
  awaiting_head_since_ = Clock::now();
  for (; !finishing_ && (begin_ < end_ || AwaitInput()); ++begin_) {
    // Some clients send a line break after a body.
    if (buffer_[begin_] == '\r' || buffer_[begin_] == '\n') continue;
    idle_ = false;
    pace_.Reset();
    return true;
  }
  return false;
}

bool HttpConnection::AwaitInput() {
  while (Clock::now() - awaiting_head_since_ < milliseconds(limits_.silence_ms_max)) {
    const std::optional<size_t> received = Fill(awaiting_head_since_ + milliseconds(limits_.crowded_wait_ms));
    if (received) return *received > 0;
  }
  NoteRefusal(Limit::kIdleMs);
  return false;
}

void HttpConnection::AwaitMoreOfRequest(bool has_head) {
  const Stopwatch waiting;
  const std::optional<size_t> received =
      Fill(has_head ? DispensableByLag() : awaiting_head_since_ + milliseconds(limits_.crowded_wait_ms));
  if (!received) {
    const bool is_lag_shorter = limits_.lag_ms_max <= limits_.silence_ms_max;
    throw Refusal(408, fmt::format("the request stalled for {}; send it without a pause{}",
                                   FormatDuration(is_lag_shorter ? limits_.lag_ms_max : limits_.silence_ms_max),
                                   limits_.OrFlag(is_lag_shorter ? Limit::kClientWaitMs : Limit::kIdleMs)));
  }
  // A request that the server itself cut short is worth sending again.
  if (*received == 0) throw finishing_ ? Refusal(503, "Kiln is stopping") : Refusal(400, "the request ends too early");
  pace_.Add(waiting.Seconds(), *received);
  if (pace_.lag_ms() <= limits_.lag_ms_max) return;
  throw Refusal(408, fmt::format("the request comes at less than {} bytes a second; send it faster{}",
                                 limits_.bytes_per_second_min, limits_.OrFlag(Limit::kClientBytesPerSecond)));
}

HttpConnection::Clock::time_point HttpConnection::DispensableByLag() const {
  return Clock::now() + milliseconds(limits_.crowded_lag_ms() - pace_.lag_ms());
}

void HttpConnection::ReadRequest(Parser& parser) {
  bool may_continue = false;
  bool is_screened = screen_ == nullptr;
  while (!parser.is_done()) {
    const size_t used = begin_ < end_ ? parser.Consume({buffer_.data() + begin_, end_ - begin_}) : 0;
    begin_ += used;
    if (parser.is_header_done() && !std::exchange(is_screened, true)) Screen(parser);
    if (used > 0) continue;
    if (parser.is_header_done() && !std::exchange(may_continue, true) && !parser.is_http_1_0() &&
        absl::EqualsIgnoreCase(parser.request().Header("expect"), "100-continue")) {
      Transmit("HTTP/1.1 100 Continue\r\n\r\n");
    }
    AwaitMoreOfRequest(parser.is_header_done());
  }
}

void HttpConnection::Screen(Parser& parser) {
  const Request& head = parser.request();
  if (auto denial = parser.is_done() ? std::nullopt : screen_->Deny(head)) throw TurnedAway(std::move(*denial));
  const bool was_writer = is_writer_;
  const size_t writers = SetWriter(screen_->IsWrite(head));
  if (!is_writer_) return;
  if (!was_writer && writers > limits_.writers_max()) {
    SetWriter(false);
    throw TurnedAway(screen_->TurnAway(head, fmt::format("{} connections are writing (use fewer{})",
                                                         limits_.writers_max(), limits_.OrFlag(Limit::kConnections))));
  }
  if (screen_->IsOverloaded()) {
    throw TurnedAway(screen_->TurnAway(head, fmt::format("writes come faster than it can store them (slow down{})",
                                                         limits_.OrFlag(Limit::kWriteWaitMs))));
  }
  parser.CountAsWrite(*screen_);
}

size_t HttpConnection::SetWriter(bool is_writer) {
  if (std::exchange(is_writer_, is_writer) == is_writer) return load_.writers;
  return is_writer ? ++load_.writers : --load_.writers;
}

bool HttpConnection::ClientHasLeft(const Stopwatch& handling) const {
  if (handling.Seconds() * kSecondMs < kHalfClosedGraceMs) return false;
  const Socket::Peer peer = socket_.PeerState();
  if (peer != Socket::Peer::kDoneSending) return peer == Socket::Peer::kGone;
  // A client that has sent further requests means to read their answers; and Finish may have ended the input itself.
  const std::string_view unparsed(buffer_.data() + begin_, end_ - begin_);
  return !finishing_ && unparsed.find_first_not_of("\r\n") == std::string_view::npos;
}

std::optional<size_t> HttpConnection::Fill(Clock::time_point dispensable_from) {
  if (begin_ > 0) std::copy(buffer_.data() + begin_, buffer_.data() + end_, buffer_.data());
  end_ -= std::exchange(begin_, 0);
  if (end_ == buffer_.size()) {
    if (end_ > limits_.header_bytes_max) throw Refusal(400, "malformed HTTP request: a chunk's header is too long");
    buffer_.resize(2 * end_);
  }
  dispensable_from_ = dispensable_from;
  const std::optional<size_t> received = socket_.Receive(std::span(buffer_).subspan(end_));
  dispensable_from_ = Clock::time_point::max();
  end_ += received.value_or(0);
  return received;
}

// False if the client has gone, or reads too slowly.
bool HttpConnection::Transmit(std::string_view first, std::string_view second) {
  do {
    const std::string_view piece = second.substr(0, kSentPieceBytes);
    second.remove_prefix(piece.size());
    const Stopwatch waiting;
    dispensable_from_ = DispensableByLag();
    const bool is_sent = socket_.Send(first, piece);
    dispensable_from_ = Clock::time_point::max();
    pace_.Add(waiting.Seconds(), is_sent ? std::exchange(first, {}).size() + piece.size() : 0);
    // The kernel's time-out may end a tick early.
    const bool has_stalled = !is_sent && pace_.lag_ms() >= limits_.lag_ms_max - limits_.lag_ms_max / 10;
    if (has_stalled) NoteRefusal(Limit::kClientWaitMs);
    if (!is_sent) return false;
    if (pace_.lag_ms() > limits_.lag_ms_max) {
      NoteRefusal(Limit::kClientBytesPerSecond);
      return false;
    }
  } while (!second.empty());
  return true;
}

bool HttpConnection::Send(const Response& response, bool with_body, std::string_view connection) {
  pace_.Reset();
  if (response.stream && with_body) return SendStream(response, connection);
  return Transmit(HeadOf(response, connection), with_body ? std::string_view(response.body) : "");
}

bool HttpConnection::SendStream(const Response& response, std::string_view connection) {
  std::string before_chunk = HeadOf(response, connection);
  bool has_begun = false;
  bool client_reads = true;
  try {
    response.stream([&](std::string_view bytes) {
      if (bytes.empty()) return;  // An empty chunk would end the body.
      has_begun = true;
      client_reads = Transmit(fmt::format("{}{:x}\r\n", std::exchange(before_chunk, "\r\n"), bytes.size()), bytes);
      if (!client_reads) throw Error(ErrorKind::kCanceled, "the client has left");
    });
    return Transmit(before_chunk, "0\r\n\r\n");
  } catch (const std::exception&) {
    const Failure failure = CurrentFailure(false);
    if (client_reads) LogError("an answer could not be finished: " + failure.message);
    return !has_begun && Send(ErrorResponse(failure), true, connection);
  }
}

}  // namespace kiln::server
