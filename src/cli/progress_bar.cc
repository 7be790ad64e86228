#include "cli/progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/escapes.h"

namespace kiln::cli {
namespace {

constexpr double kRedrawSeconds = 0.2;
constexpr size_t kBarCells = 16;
constexpr size_t kColumnsDefault = 80;

bool CanRedrawErrors() {
  const char* const terminal = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

// It takes fewer than `columns`.
std::string ProgressLine(std::optional<double> share, std::string_view text, size_t columns) {
  std::string line;
  if (share) {
    const auto percent = static_cast<size_t>(std::clamp(*share, 0.0, 1.0) * 100);
    line = fmt::format("[{:{}}] {:3}% ", std::string(percent * kBarCells / 100, '='), kBarCells, percent);
  }
  line += EscapeControls(text);
  // No character takes more columns than bytes.
  size_t size = std::min(line.size(), columns - 1);
  while (size > 0 && size < line.size() && (line[size] & 0xc0) == 0x80) --size;
  return line.substr(0, size);
}

}  // namespace

ProgressBar::ProgressBar() : is_on_terminal_(CanRedrawErrors()), next_draw_seconds_(kRedrawSeconds) {}

void ProgressBar::Draw(std::optional<double> share, std::string_view text) {
  if (!is_on_terminal_) return;
  winsize window = {};
  const size_t columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : kColumnsDefault;
  std::fputs(fmt::format("\r{}\x1b[K", ProgressLine(share, text, columns)).c_str(), stderr);
  is_drawn_ = true;
  next_draw_seconds_ = stopwatch_.Seconds() + kRedrawSeconds;
}

void ProgressBar::Erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

std::string WithPrefix(double number) {
  if (number < 1000) return fmt::format("{:.0f} ", number);
  std::string_view prefixes = "kMGTPE";
  while ((number /= 1000) >= 999.95 && prefixes.size() > 1) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}", number, prefixes.front());
}

}  // namespace kiln::cli
