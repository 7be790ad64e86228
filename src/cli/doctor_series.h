#pragma once

#include <cstdint>

#include "cli/periodic_writer.h"
#include "compute/source.h"
#include "server/api.h"

namespace kiln::cli {

// Examines the recent past, and gives its findings and each pool's demand as the series of docs/doctor.md. It gives
// none where no GPU reports. Borrows `source` and `options`.
PeriodicWriter::Fill DoctorSeries(compute::Source& source, const server::ApiOptions& options, int64_t interval_ms);

}  // namespace kiln::cli
