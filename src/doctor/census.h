#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "doctor/history.h"
#include "doctor/series_labels.h"
#include "model/label_table.h"

namespace kiln::doctor {

inline constexpr uint32_t kNobody = UINT32_MAX;

// What a series tells of.
struct Subject {
  uint32_t gpu = 0;
  uint32_t owner = kNobody;
  uint32_t slice = 0;  // 0 for the whole card.
  float slice_weight = 1;
  int xid = 0;
  const Address* address = nullptr;
};

// The latest that a GPU had. Any may be empty.
struct Identity {
  std::string host;
  std::string index;
  std::string uuid;
  std::string model;
  std::string driver;
  std::string region;
};

// Who is there, without the room that a History takes for each GPU.
struct Roster {
  std::vector<Identity> gpus;  // By host and index.
  std::vector<Owner> owners;
  std::vector<std::unique_ptr<Address>> addresses;
  std::vector<Subject> subjects;
};

// Finds the physical GPUs, and their owners, behind the series of many metrics.
class Census {
 public:
  // Borrows both.
  Census(const OwnerLabels& labels, ThreadPool& pool) : reader_(labels), pool_(pool) {}

  // Gives each row a position among the subjects. `times` is by row; a row whose times are empty gets none.
  std::vector<uint32_t> Add(const LabelTable& table, std::span<const TimeRange> times);
  Roster Finish();
  // The same, with the GPUs, owners and addresses listed in `history`.
  std::vector<Subject> Finish(History& history);

 private:
  // The labels of a table, each with the dictionary that gives its codes their meaning.
  using Coding = std::vector<std::pair<std::string, std::shared_ptr<const Dictionary>>>;

  uint32_t PositionOf(std::span<Label> labels);
  std::vector<uint32_t> PositionsOf(const LabelTable& table);
  std::vector<Sighting> ReadSightings() const;

  LabelReader reader_;
  ThreadPool& pool_;
  // By label set, with only the labels that `reader_` reads.
  absl::flat_hash_map<std::string, uint32_t> positions_;
  // The same by a row's codes, so that of a GPU's many series only the first is spelt out.
  absl::flat_hash_map<Coding, absl::flat_hash_map<std::string, uint32_t>> by_codes_;
  // The same by a table's identity, where it has one, so that no label of the others is even fetched.
  absl::flat_hash_map<std::shared_ptr<const Dictionary>, absl::flat_hash_map<uint32_t, uint32_t>> by_identity_;
  std::vector<TimeRange> times_;
};

}  // namespace kiln::doctor
