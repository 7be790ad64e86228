#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::bench {

struct BodyShape {
  bool is_arrow = false;  // Or else JSON Lines.
  size_t fields = 2;
  size_t first_device = 0;
  size_t devices = 1;
  size_t ticks = 1;  // Each has an event of every device.
  int64_t tick_ms = 1000;
};

// The body of a request for /api/v1/events. It is made once and then renewed in place, so that a client which shares
// the server's cores takes little of them. Each event has the labels region, host and gpu; values are random, whole
// numbers in the even fields and tenths in the odd ones.
class EventBody {
 public:
  explicit EventBody(const BodyShape& shape);

  static std::string FieldName(size_t field);

  // Gives it new values, and times from `first_ms` on, which has 13 digits.
  void Renew(int64_t first_ms);

  std::string_view bytes() const { return bytes_; }
  std::string_view content_type() const;
  size_t events() const { return shape_.devices * shape_.ticks; }
  int64_t length_ms() const { return static_cast<int64_t>(shape_.ticks) * shape_.tick_ms; }
  uint64_t sum_of_first_field() const { return sum_; }

 private:
  void MakeJson();
  void MakeArrow();

  BodyShape shape_;
  std::string bytes_;
  std::vector<uint32_t> places_;  // In `bytes_`, for each event: of its time, and then of each field.
  uint64_t random_;
  uint64_t sum_ = 0;
};

}  // namespace kiln::bench
