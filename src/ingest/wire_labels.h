#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace kiln::ingest {

// Makes the label key of a remote write 1.0 series straight from its bytes. That works for the form in which senders
// write nearly all series: the labels come first, sorted, valid, not empty, and short enough for one-byte lengths.
class WireLabels {
 public:
  // Text is copied in blocks, so this many bytes past the end of a series must be readable.
  static constexpr size_t kPaddingBytes = 32;

  // False if the series has another form, or no metric name. Throws kBadInput if what follows its labels is malformed.
  bool Read(std::string_view series);

  // Valid after a Read that was true, and while the series is.
  std::string_view name() const { return name_; }
  std::string_view key() const { return {key_.data(), key_bytes_}; }
  std::string_view other_fields() const { return other_fields_; }

 private:
  static constexpr size_t kLabelsBytesMax = 4096;

  std::string_view name_;
  std::string_view other_fields_;
  size_t key_bytes_ = 0;
  std::array<char, kLabelsBytesMax + kPaddingBytes> key_;
};

}  // namespace kiln::ingest
