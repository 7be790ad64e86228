#include "objects/s3_requests.h"

#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/utils/HashingUtils.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <fmt/format.h>

#include <iterator>
#include <sstream>

#include "base/error.h"

namespace kiln::objects {
namespace {

using Aws::Http::HttpResponseCode;

[[noreturn]] void FailRequest(const Aws::S3::S3Error& error) {
  const std::string name = error.GetExceptionName().empty() ? "" : error.GetExceptionName() + ": ";
  const bool is_refused = error.GetResponseCode() == HttpResponseCode::FORBIDDEN;
  throw Error(ErrorKind::kUnavailable,
              fmt::format("{}{}{}", name, error.GetMessage(), is_refused ? " (check the credentials)" : ""));
}

// As Arrow makes it, so that both reach the same server in the same way.
Aws::S3::S3ClientConfiguration ConfigurationFor(const S3Location& location, double silence_seconds_max,
                                                const char* certificates) {
  Aws::S3::S3ClientConfiguration settings({.shouldDisableIMDS = !location.region.empty()});
  if (!location.region.empty()) settings.region = location.region;
  settings.endpointOverride = location.endpoint;
  settings.useVirtualAddressing = location.endpoint.empty();
  settings.scheme = location.scheme == "http" ? Aws::Http::Scheme::HTTP : Aws::Http::Scheme::HTTPS;
  settings.connectTimeoutMs = settings.requestTimeoutMs = static_cast<int64_t>(1000 * silence_seconds_max);
  settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(/*maxRetries=*/1);
  if (certificates != nullptr) settings.caFile = certificates;
  // Not every server knows the newer checksums.
  settings.checksumConfig.requestChecksumCalculation = Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  settings.checksumConfig.responseChecksumValidation = Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  return settings;
}

}  // namespace

struct S3Requests::Client : Aws::S3::S3Client {
  using S3Client::S3Client;
};

S3Requests::S3Requests(S3Location location, double silence_seconds_max, const char* certificates)
    : location_(std::move(location)),
      client_(std::make_unique<Client>(ConfigurationFor(location_, silence_seconds_max, certificates))) {}

S3Requests::~S3Requests() = default;

std::string S3Requests::InBucket(std::string_view key) const {
  return location_.PathOf(key).substr(location_.bucket.size() + 1);
}

bool S3Requests::Put(std::string_view key, std::string_view bytes, bool only_if_absent) {
  using Aws::Utils::HashingUtils;
  const std::string body(bytes);
  Aws::S3::Model::PutObjectRequest request;
  request.SetBucket(location_.bucket);
  request.SetKey(InBucket(key));
  request.SetContentMD5(HashingUtils::Base64Encode(HashingUtils::CalculateMD5(body)));
  request.SetBody(std::make_shared<std::stringstream>(body));
  if (only_if_absent) request.SetIfNoneMatch("*");
  const auto outcome = client_->PutObject(request);
  if (outcome.IsSuccess()) return true;
  // A 409 says that another such request is under way, which may yet fail.
  if (only_if_absent && outcome.GetError().GetResponseCode() == HttpResponseCode::PRECONDITION_FAILED) return false;
  FailRequest(outcome.GetError());
}

std::optional<std::string> S3Requests::Get(std::string_view key) {
  Aws::S3::Model::GetObjectRequest request;
  request.SetBucket(location_.bucket);
  request.SetKey(InBucket(key));
  const auto outcome = client_->GetObject(request);
  if (!outcome.IsSuccess()) {
    if (outcome.GetError().GetErrorType() == Aws::S3::S3Errors::NO_SUCH_KEY) return std::nullopt;
    FailRequest(outcome.GetError());
  }
  std::string bytes(std::istreambuf_iterator<char>(outcome.GetResult().GetBody()), {});
  if (std::ssize(bytes) < outcome.GetResult().GetContentLength()) {
    throw Error(ErrorKind::kUnavailable, "the answer ended too soon");
  }
  return bytes;
}

std::vector<std::string> S3Requests::List(std::string_view prefix) {
  Aws::S3::Model::ListObjectsV2Request request;
  request.SetBucket(location_.bucket);
  request.SetPrefix(InBucket(prefix));
  const size_t root_size = InBucket("").size();
  std::vector<std::string> keys;
  while (true) {
    const auto outcome = client_->ListObjectsV2(request);
    if (!outcome.IsSuccess()) FailRequest(outcome.GetError());
    for (const auto& object : outcome.GetResult().GetContents()) keys.push_back(object.GetKey().substr(root_size));
    if (!outcome.GetResult().GetIsTruncated()) return keys;
    request.SetContinuationToken(outcome.GetResult().GetNextContinuationToken());
  }
}

}  // namespace kiln::objects
