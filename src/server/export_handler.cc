#include <fmt/format.h>

#include <memory>
#include <utility>

#include "columnar/export.h"
#include "server/handlers.h"
#include "server/parameters.h"

namespace kiln::server {
namespace {

struct RunningExport {
  access::FairQueue::Held slot;
  std::shared_ptr<void> source;
  columnar::Export samples;
};

}  // namespace

Response HandleExport(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const columnar::FileFormat* format = columnar::FindFileFormat(parameters.Text("format").value_or("parquet"));
  if (format == nullptr) Parameters::Reject("format", "it must be parquet, csv or arrow");
  if (parameters.Time("end").value_or(INT64_MAX) < parameters.Time("start").value_or(INT64_MIN)) {
    Parameters::Reject("end", "end timestamp must not be before start time");
  }
  const std::vector<compute::Selection> selections = SelectionsOf(parameters, kMetricNameLabel);
  compute::Source& source = call.source();

  access::FairQueue& slots = call.services.export_slots;
  access::FairQueue::Held slot = call.AwaitSlot(slots, [&] {
    throw Refusal(503, fmt::format("{} exports are running; try again later, or {}", slots.line().held,
                                   NoteRefusal(Limit::kExportsAtOnce)));
  });
  const compute::QueryLimits limits = {.memory_bytes_max = call.services.options.query_memory_bytes_max,
                                       .interrupt = Interrupt(0, call.request.is_abandoned)};
  const auto running = std::make_shared<RunningExport>(RunningExport{
      std::move(slot), call.KeepSource(), columnar::Export(source, selections, call.StoredTimes(), limits)});
  Fields headers = {{"Content-Disposition", fmt::format("attachment; filename=\"kiln.{}\"", format->name)}};
  for (const std::string& warning : call.warnings()) headers.emplace_back("Kiln-Note", warning);
  return {.content_type = std::string(format->media_type),
          .headers = std::move(headers),
          .stream = [running, format](const BodyOutput& output) { running->samples.Write(*format, output); }};
}

}  // namespace kiln::server
