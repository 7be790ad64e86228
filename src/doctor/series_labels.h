#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <string_view>
#include <vector>

#include "doctor/history.h"
#include "doctor/settings.h"
#include "model/labels.h"

namespace kiln::doctor {

// What the labels of one series say of its GPU. Any text may be empty.
struct Sighting {
  std::string uuid;      // As it is shown.
  std::string card_key;  // The same for one card under any exporter.
  std::string host;
  std::string index;
  std::string bus;
  std::string model;
  std::string driver;
  std::string region;
  Address address;

  std::string slice;       // A MIG instance or a partition; empty for the whole card.
  float slice_weight = 1;  // Its share of the card.
  Owner owner;
  int xid = 0;  // Where a label gives the code.
};

// Knows the labels of the exporters, and what scrapes make of them.
class LabelReader {
 public:
  // Borrows `owner_labels`.
  explicit LabelReader(const OwnerLabels& owner_labels);

  bool Reads(std::string_view name) const;
  // Whether a selector with this label may pick only some of a host's GPUs.
  bool SplitsHosts(std::string_view name) const;

  // Call this for all label sets before the first Read. It learns where the exporters themselves run.
  void Survey(std::span<const Label> labels);
  Sighting Read(std::span<const Label> labels) const;

 private:
  Owner OwnerOf(std::span<const Label> labels) const;

  const OwnerLabels& owner_labels_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_set<std::string> exporter_namespaces_;
};

}  // namespace kiln::doctor
