#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "catalogue/cards.h"
#include "catalogue/measures.h"
#include "doctor/track.h"

// One history for each physical GPU, whichever series told of it.
namespace kiln::doctor {

using catalogue::Measure;

// Any part may be empty.
struct Owner {
  std::string tenant;
  std::string job;  // The pod's name, less its rank, where no label names a job.
  std::string pod;

  friend auto operator<=>(const Owner&, const Owner&) = default;
};

// A stretch in which a GPU had the same owners.
struct Tenure {
  struct Share {
    uint32_t owner;  // In History::owners.
    float fraction;
    friend bool operator==(Share, Share) = default;
  };
  Span span;
  std::vector<Share> shares;  // Not empty. What their fractions leave of 1 is nobody's.
};

// The labels and values that pick one GPU's series of one exporter.
using Address = std::vector<std::pair<std::string, std::string>>;

// Where a track came from, for a query that shows it.
struct Origin {
  const catalogue::Metric* metric = nullptr;
  const Address* address = nullptr;
};

struct XidEvent {
  int code = 0;
  uint32_t bin = 0;
  bool is_dated = true;  // False if the code stood there from the first sample on.
  Origin origin;
};

// Blanks and garbage of one metric.
struct SetAside {
  Origin origin;
  uint64_t samples = 0;
  Span span;
};

struct Gpu {
  // The latest that it had. Any may be empty.
  std::string host;
  std::string index;
  std::string uuid;
  std::string model;
  std::string driver;
  std::string region;
  const catalogue::Card* card = nullptr;  // Null for an unknown model.

  TimeRange times = TimeRange::Empty();  // From its first sample to its last.
  Span span;
  uint32_t spacing = 1;    // The usual number of bins from one sample to the next, and at least 1.
  std::vector<bool> seen;  // By bin.

  // In the units of Measure. A sample stands until the next, if that comes in time. kEnergy holds each bin's joules.
  std::array<Track, catalogue::kMeasures> tracks;
  std::array<Origin, catalogue::kMeasures> origins;
  std::vector<Tenure> tenures;  // Ascending and disjoint.
  std::vector<XidEvent> xids;   // Ascending.
  std::vector<SetAside> set_aside;

  const Track& operator[](Measure measure) const { return tracks[static_cast<size_t>(measure)]; }
  Track& operator[](Measure measure) { return tracks[static_cast<size_t>(measure)]; }
  Origin OriginOf(Measure measure) const { return origins[static_cast<size_t>(measure)]; }

  // These are unknown where nothing tells them.
  // The share of a bin in which it did anything at all.
  float Busy(uint32_t bin) const;
  double MemoryMib() const;
  double RatedWatts() const;

  // Those who had a tenth of `span` or more, the largest part first.
  std::vector<uint32_t> OwnersIn(Span span) const;
};

struct History {
  Grid grid;
  TimeRange times = TimeRange::Empty();  // From the first sample to the last.
  std::vector<Gpu> gpus;                 // By host and index.
  std::vector<Owner> owners;
  std::vector<std::unique_ptr<Address>> addresses;

  // From the start of the first bin to the end of the last, but no further than the GPU's samples reach.
  TimeRange TimesOf(const Gpu& gpu, Span span) const;
  // For how long the GPU was seen in those bins.
  double Hours(const Gpu& gpu, Span span) const;
  // By its counter, or else by its power. 0 where neither is known.
  double Joules(const Gpu& gpu, Span span) const;
};

}  // namespace kiln::doctor
