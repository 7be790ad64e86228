#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.h"
#include "server/http_client.h"
#include "server/http_message.h"
#include "storage/store.h"

namespace kiln::cli {

// A client for --url.
std::unique_ptr<server::HttpClient> ConnectToUrl(const Arguments& arguments);

// If a server has the folder open, the error says to use --url.
std::unique_ptr<storage::Store> OpenUnlessServed(const storage::Options& options);

// What --url, --data or --file names, behind the one API that all of them answer.
class DataSource {
 public:
  // Changes nothing that it reads. If there are `files`, they stand for --file.
  static std::unique_ptr<DataSource> Open(const Arguments& arguments, std::vector<std::string> files = {});

  virtual ~DataSource() = default;
  // The time of a query that gives none: now for a server, and else that of the newest sample.
  virtual int64_t DefaultTimeMs() = 0;
  virtual server::Response Ask(std::string_view path, const server::Fields& parameters) = 0;
  // The same, but the body of a success goes to `output` as it is made. Throws if it breaks off.
  virtual server::Response Download(std::string_view path, const server::Fields& parameters,
                                    const server::BodyOutput& output) = 0;
  // False if a file held events that were rejected, which has been said on standard error.
  virtual bool complete() const { return true; }
};

}  // namespace kiln::cli
