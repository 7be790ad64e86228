#include "index/indexed_label.h"

namespace kiln::index {

size_t IndexedLabel::Add(uint32_t set, std::string_view value) {
  constexpr size_t kLabelBytes = 512;
  constexpr size_t kValueBytes = 100;  // Its string, its postings and its place in the table.
  constexpr size_t kPostingBytes = 2;
  size_t bytes = kPostingBytes + (pages_.empty() ? kLabelBytes : 0);
  uint32_t code = 0;
  if (const auto found = code_of_.find(value); found != code_of_.end()) {
    code = found->second;
    Postings& postings = postings_[code];
    if (!postings.all) postings.all = std::make_unique<roaring::Roaring>(1, &postings.first);
    postings.all->add(set);
  } else {
    code = dictionary_->Add(value);
    code_of_.emplace((*dictionary_)[code], code);
    postings_.push_back({set, nullptr});
    bytes += kValueBytes + value.size();
  }
  if (pages_.empty()) first_page_ = set / kPageSets;
  pages_.resize(set / kPageSets - first_page_ + 1);
  if (!pages_.back()) {
    pages_.back() = std::make_unique<Page>();
    bytes += sizeof(Page);
  }
  (*pages_.back())[set % kPageSets] = code;
  return bytes;
}

void IndexedLabel::Filter(const Matcher& matcher, roaring::Roaring& sets, MatchPacer& pacer) const {
  // Sets without the label have no postings, so list the values that the matcher treats unlike the empty one.
  const bool accepts_missing = matcher.Matches("");
  std::vector<uint32_t> codes;
  const bool is_literal = matcher.op() == MatchOp::kEqual || matcher.op() == MatchOp::kNotEqual;
  if (is_literal && !matcher.value().empty()) {
    if (const auto found = code_of_.find(matcher.value()); found != code_of_.end()) codes.push_back(found->second);
  } else if (matcher.op() == MatchOp::kRegex && matcher.value() == ".*") {
    return;
  } else if (sets.cardinality() < dictionary_->size()) {
    FilterOneByOne(matcher, sets, pacer);
    return;
  } else {
    for (uint32_t code = 1, end = dictionary_->size(); code < end; ++code) {
      if (pacer.Matches(matcher, (*dictionary_)[code]) != accepts_missing) codes.push_back(code);
    }
  }
  if (accepts_missing) {
    sets -= SetsWith(codes);
  } else {
    sets &= SetsWith(codes);
  }
}

void IndexedLabel::ToCodes(std::span<uint32_t> sets) const {
  // A page is too short for the CPU's own prefetcher.
  constexpr size_t kAheadSets = 128;
  for (size_t i = 0; i < sets.size(); ++i) {
    if (i % 8 == 0 && i + kAheadSets < sets.size()) __builtin_prefetch(FindCode(sets[i + kAheadSets]));
    sets[i] = CodeOf(sets[i]);
  }
}

roaring::Roaring IndexedLabel::SetsWith(const std::vector<uint32_t>& codes) const {
  std::vector<const roaring::Roaring*> bitmaps;
  std::vector<uint32_t> singles;
  for (const uint32_t code : codes) {
    if (postings_[code].all) {
      bitmaps.push_back(postings_[code].all.get());
    } else {
      singles.push_back(postings_[code].first);
    }
  }
  const roaring::Roaring lone(singles.size(), singles.data());
  bitmaps.push_back(&lone);
  return roaring::Roaring::fastunion(bitmaps.size(), bitmaps.data());
}

void IndexedLabel::FilterOneByOne(const Matcher& matcher, roaring::Roaring& sets, MatchPacer& pacer) const {
  absl::flat_hash_map<uint32_t, bool> accepted;
  roaring::Roaring kept;
  for (const uint32_t set : sets) {
    const auto [verdict, is_new] = accepted.try_emplace(CodeOf(set));
    if (is_new) verdict->second = pacer.Matches(matcher, (*dictionary_)[verdict->first]);
    if (verdict->second) kept.add(set);
  }
  sets = std::move(kept);
}

}  // namespace kiln::index
