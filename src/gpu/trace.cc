#include "gpu/trace.h"

#include <nvtx3/nvToolsExt.h>

namespace kiln::gpu {

Trace::Trace(const char* name) { nvtxRangePushA(name); }
Trace::~Trace() { nvtxRangePop(); }

}  // namespace kiln::gpu
