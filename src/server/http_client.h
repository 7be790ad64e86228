#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "net/url.h"
#include "server/http_message.h"

namespace kiln::net {
class Transfer;
}

namespace kiln::server {

using net::EncodeForm;

// Talks to one server over one connection, which it keeps open. Loopback is never sent through a proxy. Not
// thread-safe. A request throws kUnavailable if no answer comes; an answer of any status is returned.
class HttpClient {
 public:
  using Reply = Response;  // With all of its headers, named in lower case.

  // `base_url` is like "http://127.0.0.1:9490", and may end in a path. Without a scheme it is http. Throws kBadInput if
  // it is not an http or https URL. Of `options`, the token and the settings of TLS count.
  explicit HttpClient(std::string_view base_url, net::HttpOptions options = {});
  ~HttpClient();

  // `path` starts with a slash.
  Reply Get(std::string_view path, const Fields& parameters = {});
  Reply PostForm(std::string_view path, const Fields& parameters);
  // Posts a form. If the status is 200, the body goes to `output` as it comes; what that throws is passed on.
  Reply Download(std::string_view path, const Fields& parameters, const BodyOutput& output);
  // `target` may hold an encoded query. A header with an empty value is not sent, not even with its default.
  Reply Post(std::string_view target, std::string_view body, const Fields& headers = {});

 private:
  Reply Perform(std::string_view target, std::optional<std::string_view> body, const Fields& headers,
                const BodyOutput& output = {});

  std::string base_url_;
  std::string peer_;  // For messages, which must not show a password in the URL.
  std::shared_ptr<const net::HttpOptions> options_;
  std::unique_ptr<net::Transfer> transfer_;
};

}  // namespace kiln::server
