#pragma once

#include <roaring/bitset/bitset.h>

#include <cstdint>
#include <memory>
#include <new>
#include <roaring/roaring.hh>
#include <utility>

namespace kiln::index {

// The label sets that pass a selector, to list or to test one by one. Not thread-safe.
class ChosenSets {
 public:
  explicit ChosenSets(roaring::Roaring sets) : sets_(std::move(sets)) {}

  uint64_t count() const { return count_; }
  const roaring::Roaring& list() const { return sets_; }

  // A test of whether a set is chosen, on plain bits. It borrows this object.
  auto Tester() {
    if (!bits_) {
      bits_.reset(roaring::api::bitset_create());
      if (!bits_ || !roaring::api::roaring_bitmap_to_bitset(&sets_.roaring, bits_.get())) throw std::bad_alloc();
    }
    return [bits = *bits_](uint32_t set) { return roaring::api::bitset_get(&bits, set); };
  }

 private:
  struct FreeBits {
    void operator()(roaring::api::bitset_t* bits) const { roaring::api::bitset_free(bits); }
  };

  roaring::Roaring sets_;
  uint64_t count_ = sets_.cardinality();
  std::unique_ptr<roaring::api::bitset_t, FreeBits> bits_;
};

}  // namespace kiln::index
