#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "access/token.h"
#include "compute/source.h"
#include "model/metadata.h"

namespace kiln::access {

// Metadata has no labels to narrow it by. So what a narrowed token sends is kept apart, where it can neither reach
// another tenant nor push anything out. A null token is not narrowed. Thread-safe.
class ScopedMetadata {
 public:
  // Where to record what `token` sends.
  MetadataStore& For(const Token* token);

  // As MetadataStore::List. A narrowed token gets what was sent without a narrowing, or under one that has all of its
  // matchers; and only for the families that `source`, which is its own, has series of.
  MetadataStore::Families List(const Token* token, compute::Source& source, std::string_view family) const;

 private:
  static constexpr size_t kScopeBytesMax = 4 << 20;
  struct Scope {
    explicit Scope(const Token& token) : matchers(token.matchers) {}
    std::vector<Matcher> matchers;
    MetadataStore store{kScopeBytesMax};
  };

  MetadataStore common_;
  mutable std::mutex mutex_;
  std::map<std::string, Scope> scopes_;  // By selector.
};

}  // namespace kiln::access
