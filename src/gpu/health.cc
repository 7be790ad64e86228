#include "gpu/health.h"

#include <fmt/format.h>

namespace kiln::gpu {

void Health::NoteFailure(std::string_view why, bool is_sticky) {
  if (is_lost_) return;
  ++failures_;
  if (!is_sticky) {
    warning_.Log(why);
  } else if (!is_lost_.exchange(true)) {
    LogError(fmt::format("the GPU is lost, and its work runs on the CPU until Kiln is restarted: {}", why));
  }
}

}  // namespace kiln::gpu
