#include "storage/database.h"

namespace kiln::storage {
namespace {

class WholeReader : public Reader {
 public:
  explicit WholeReader(Database& database) : database_(database) {}

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override {
    return database_.Open(selections, limits);
  }
  LabelTable Series(std::span<const compute::Selection> selections) override { return database_.Series(selections); }
  Status WholeStatus() override { return database_.status(); }
  std::vector<std::string> warnings() const override { return {}; }

 private:
  Database& database_;
};

}  // namespace

std::unique_ptr<Reader> Database::NewReader(const ReadTerms& /*terms*/) { return std::make_unique<WholeReader>(*this); }

}  // namespace kiln::storage
