#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/stable_vector.h"

namespace kiln {

// The distinct values of one label, by code. Code 0 is the empty value, which stands for a missing label.
// It only grows and its strings never move, so any thread may read while one thread adds.
class Dictionary {
 public:
  Dictionary() { Add(""); }

  uint32_t size() const { return values_.size(); }
  std::string_view operator[](uint32_t code) const { return values_[code]; }

  // `value` must be new. Returns its code.
  uint32_t Add(std::string_view value) { return values_.Add(std::string(value)); }

 private:
  StableVector<std::string> values_;
};

}  // namespace kiln
