#pragma once

#include "ingest/byte_stream.h"
#include "ingest/events.h"
#include "ingest/gpu_log_lines.h"

namespace kiln::ingest {

// A log of nvidia-smi, dcgmi or amd-smi, under dcgm-exporter's names, by the rules of docs/gpu-logs.md. It reads the
// whole log before it stores any of it, and throws kBadInput where it would have to guess.
Report DecodeGpuLog(const Input& input, GpuLogDialect dialect, const EventOptions& options, Sink& sink);

}  // namespace kiln::ingest
