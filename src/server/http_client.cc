#include "server/http_client.h"

#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "net/transfer.h"

namespace kiln::server {

HttpClient::HttpClient(std::string_view base_url, net::HttpOptions options)
    : base_url_(base_url), transfer_(std::make_unique<net::Transfer>()) {
  if (base_url_.find("://") == std::string::npos) base_url_.insert(0, "http://");
  while (base_url_.ends_with('/')) base_url_.pop_back();
  const std::optional<net::Url> url = net::Url::Parse(base_url_);
  if (!url || !url->IsHttp() || base_url_.find_first_of("?#") != std::string::npos) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("'{}' is not a server's URL, such as http://127.0.0.1:9490", net::HidePassword(base_url)));
  }
  peer_ = fmt::format("{}://{}", url->scheme, url->Authority());
  options.proxy = {.from_environment = true};
  options_ = std::make_shared<const net::HttpOptions>(std::move(options));
}

HttpClient::~HttpClient() = default;

HttpClient::Reply HttpClient::Get(std::string_view path, const Fields& parameters) {
  return Perform(parameters.empty() ? std::string(path) : fmt::format("{}?{}", path, EncodeForm(parameters)), {}, {});
}

HttpClient::Reply HttpClient::PostForm(std::string_view path, const Fields& parameters) {
  return Post(path, EncodeForm(parameters));
}

HttpClient::Reply HttpClient::Download(std::string_view path, const Fields& parameters, const BodyOutput& output) {
  return Perform(path, EncodeForm(parameters), {}, output);
}

HttpClient::Reply HttpClient::Post(std::string_view target, std::string_view body, const Fields& headers) {
  return Perform(target, body, headers);
}

HttpClient::Reply HttpClient::Perform(std::string_view target, std::optional<std::string_view> body,
                                      const Fields& headers, const BodyOutput& output) {
  Fields sent = headers;
  if (const auto& token = options_->authorization; token && !FindField(headers, "Authorization")) {
    sent.emplace_back("Authorization", fmt::format("{} {}", token->type, token->credentials.Read()));
  }
  transfer_->Prepare({.url = fmt::format("{}{}", base_url_, target),
                      .options = options_,
                      .headers = std::move(sent),
                      .reply_bytes_max = UINT64_MAX,
                      .accept_gzip = false},
                     body);
  uint64_t output_bytes = 0;
  const auto counted_output = [&](std::string_view bytes) {
    output_bytes += bytes.size();
    output(bytes);
  };
  net::Reply reply = output ? transfer_->Perform(counted_output) : transfer_->Perform();
  if (!reply.error.empty() && output_bytes > 0) {
    throw Error(ErrorKind::kUnavailable,
                fmt::format("the answer from {} broke off after {} bytes ({}); its log may say why", peer_,
                            output_bytes, reply.error));
  }
  if (!reply.error.empty()) {
    throw Error(ErrorKind::kUnavailable, fmt::format("no answer from {}: {}", peer_, reply.error));
  }
  return {reply.status, std::move(reply.content_type), std::move(reply.body), std::move(reply.headers)};
}

}  // namespace kiln::server
