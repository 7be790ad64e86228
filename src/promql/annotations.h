#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "promql/place.h"

namespace kiln::promql {

// The warnings or the infos of one query, each text once.
class AnnotationList {
 public:
  // `kind` is "warning" or "info".
  explicit AnnotationList(std::string_view kind) : kind_(kind) {}

  struct Entry {
    Place place;
    std::string message;
  };

  void Add(Place place, std::string_view message);
  const std::vector<Entry>& entries() const { return entries_; }
  // As the API shows them: the first ten, and then how many more there were, up to a bound.
  std::vector<std::string> Texts() const;

 private:
  std::string_view kind_;
  std::set<std::string, std::less<>> messages_;
  std::vector<Entry> entries_;
};

struct Annotations {
  AnnotationList warnings{"warning"};
  AnnotationList infos{"info"};

  void Add(const Annotations& others);
  void WarnUnlessQuantile(Place place, double q);
};

}  // namespace kiln::promql
