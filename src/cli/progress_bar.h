#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"

namespace kiln::cli {

// One line at the foot of standard error, if that is a terminal. Quick work never shows it. Not thread-safe.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  // Whether it is time for Draw.
  bool due() const { return is_on_terminal_ && stopwatch_.Seconds() >= next_draw_seconds_; }
  // `share` is from 0 to 1, and empty if the size of the work is not known.
  void Draw(std::optional<double> share, std::string_view text);
  // Call it before anything else is printed.
  void Erase();

 private:
  const bool is_on_terminal_;
  const Stopwatch stopwatch_;
  double next_draw_seconds_;
  bool is_drawn_ = false;
};

// Ready for a unit, as in "12.3 MB" and "97 B".
std::string WithPrefix(double number);

}  // namespace kiln::cli
