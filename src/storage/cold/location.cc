#include "storage/cold/location.h"

#include <fmt/format.h>

#include "storage/cold/day_list.h"

namespace kiln::storage {

std::string ListedLocation(const Layout& layout, std::string_view location) {
  if (location.empty()) return {};
  std::string canonical = objects::CanonicalLocation(location);
  return canonical == objects::CanonicalLocation(layout.cold().string()) ? "" : canonical;
}

std::unique_ptr<objects::ObjectStore> OpenColdStore(Env& env, const Layout& layout, std::string_view listed_location) {
  return objects::OpenObjectStore(env, listed_location.empty() ? layout.cold().string() : std::string(listed_location));
}

std::string ChooseColdLocation(const Options& options, const Manifest& manifest) {
  if (options.cold.empty()) return manifest.cold_location;
  const Layout layout{options.directory};
  std::string location = ListedLocation(layout, options.cold);
  if (location == manifest.cold_location || manifest.days.empty()) return location;
  // The two ends tell a wrong place or an unfinished copy, without a request for every file.
  const auto objects = OpenColdStore(*options.env, layout, location);
  for (const ColdDay* day : {&manifest.days.front(), &manifest.days.back()}) {
    const DayListReader list(*options.env, layout.DayListPath(day->number));
    const ColdFile file = list.Read(list.Contents().metrics.back()).files.back();
    if (objects->SizeOf(file.key) == file.bytes) continue;
    const std::string before = manifest.cold_location.empty() ? layout.cold().string() : manifest.cold_location;
    throw Error(ErrorKind::kBadInput, fmt::format("--cold names a place that lacks {}; the cold files of {} are in {}, "
                                                  "so copy them first, or leave the flag out",
                                                  objects->NameOf(file.key), layout.root.string(), before));
  }
  return location;
}

}  // namespace kiln::storage
