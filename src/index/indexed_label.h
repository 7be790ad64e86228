#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <memory>
#include <roaring/roaring.hh>
#include <span>
#include <string_view>
#include <vector>

#include "index/match_pacer.h"
#include "model/dictionary.h"
#include "model/matcher.h"

namespace kiln::index {

// One label over all label sets: the value of each set, and the sets with each value. Not thread-safe.
class IndexedLabel {
 public:
  // Sets are added in ascending order, and `value` is not empty. Returns about the bytes by which it grew.
  size_t Add(uint32_t set, std::string_view value);

  // 0 if the set lacks the label.
  uint32_t CodeOf(uint32_t set) const {
    const uint32_t* const code = FindCode(set);
    return code == nullptr ? 0 : *code;
  }
  // Replaces each set with its code.
  void ToCodes(std::span<uint32_t> sets) const;
  std::shared_ptr<const Dictionary> dictionary() const { return dictionary_; }

  // Leaves in `sets` only those that `matcher` accepts. A regex runs at most once for each distinct value.
  void Filter(const Matcher& matcher, roaring::Roaring& sets, MatchPacer& pacer) const;

 private:
  static constexpr uint32_t kPageSets = 256;
  using Page = std::array<uint32_t, kPageSets>;

  // Values such as a UUID belong to one set, and then need no bitmap.
  struct Postings {
    uint32_t first = 0;
    std::unique_ptr<roaring::Roaring> all;
  };

  const uint32_t* FindCode(uint32_t set) const {
    const uint32_t page = set / kPageSets - first_page_;
    return page < pages_.size() && pages_[page] ? &(*pages_[page])[set % kPageSets] : nullptr;
  }
  roaring::Roaring SetsWith(const std::vector<uint32_t>& codes) const;
  void FilterOneByOne(const Matcher& matcher, roaring::Roaring& sets, MatchPacer& pacer) const;

  std::shared_ptr<Dictionary> dictionary_ = std::make_shared<Dictionary>();
  absl::flat_hash_map<std::string_view, uint32_t> code_of_;
  std::vector<Postings> postings_ = std::vector<Postings>(1);  // By code.
  // Codes by set, in pages, so that a rare label costs little.
  std::vector<std::unique_ptr<Page>> pages_;
  uint32_t first_page_ = 0;
};

}  // namespace kiln::index
