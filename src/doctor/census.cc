#include "doctor/census.h"

#include <absl/container/btree_map.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <tuple>

#include "base/host_device.h"

namespace kiln::doctor {
namespace {

std::vector<Label> LabelsOfKey(std::string_view key) {
  std::vector<Label> labels;
  ForEachLabel(key, [&](Label label) { labels.push_back(label); });
  return labels;
}

// The keys by which a sighting without a UUID is known, the best first.
std::vector<std::string> PlacesOf(const Sighting& sighting) {
  std::vector<std::string> places;
  const auto add = [&](std::string_view kind, std::string_view value) {
    places.push_back(absl::StrCat(kind, value.size(), ":", value, sighting.host));
  };
  if (!sighting.bus.empty()) add("bus", sighting.bus);
  if (!sighting.index.empty() || places.empty()) add("index", sighting.index);
  return places;
}

// Numbers the GPU of each sighting. One without a UUID is of the card that stood in its place at its time.
std::vector<uint32_t> NumberGpus(std::span<const Sighting> sightings, std::span<const TimeRange> times) {
  std::vector<uint32_t> gpus(sightings.size());
  uint32_t count = 0;
  absl::flat_hash_map<std::string_view, uint32_t> by_card;
  absl::flat_hash_map<std::string, std::vector<uint32_t>> by_place;
  for (uint32_t i = 0; i < sightings.size(); ++i) {
    if (sightings[i].card_key.empty()) continue;
    const auto [card, is_new] = by_card.try_emplace(sightings[i].card_key, count);
    count += is_new ? 1 : 0;
    gpus[i] = card->second;
  }
  const auto settle = [&](uint32_t i) {
    for (std::string& place : PlacesOf(sightings[i])) {
      std::vector<uint32_t>& there = by_place[std::move(place)];
      if (there.empty() || gpus[there.back()] != gpus[i]) there.push_back(i);
    }
  };
  for (uint32_t i = 0; i < sightings.size(); ++i) {
    if (!sightings[i].card_key.empty() && !(sightings[i].index.empty() && sightings[i].bus.empty())) settle(i);
  }
  for (uint32_t i = 0; i < sightings.size(); ++i) {
    if (!sightings[i].card_key.empty()) continue;
    gpus[i] = count;
    for (const std::string& place : PlacesOf(sightings[i])) {
      const auto found = by_place.find(place);
      if (found == by_place.end()) continue;
      const auto then = std::ranges::find_if(found->second, [&](uint32_t j) { return times[j].Overlaps(times[i]); });
      const uint32_t other = then == found->second.end() ? found->second.back() : *then;
      const bool is_elsewhere =
          !sightings[i].bus.empty() && !sightings[other].bus.empty() && sightings[i].bus != sightings[other].bus;
      if (!is_elsewhere) gpus[i] = gpus[other];
      break;
    }
    if (gpus[i] != count) continue;
    ++count;
    settle(i);
  }
  return gpus;
}

// A host whose name changed takes its GPUs along, also one that had gone missing before.
void FollowRenamedHosts(std::span<const Sighting> sightings, std::span<const uint32_t> gpu_of,
                        std::span<Identity> gpus) {
  absl::flat_hash_map<std::string_view, absl::flat_hash_set<uint32_t>> ever_on;
  for (size_t i = 0; i < sightings.size(); ++i) ever_on[sightings[i].host].insert(gpu_of[i]);
  std::vector<std::pair<uint32_t, std::string>> moves;
  for (const auto& [host, members] : ever_on) {
    absl::flat_hash_map<std::string_view, size_t> now_on;
    for (const uint32_t gpu : members) ++now_on[gpus[gpu].host];
    for (const auto& [later, count] : now_on) {
      if (later == host || 2 * count <= members.size()) continue;
      for (const uint32_t gpu : members) {
        if (gpus[gpu].host == host) moves.emplace_back(gpu, later);
      }
    }
  }
  for (auto& [gpu, host] : moves) gpus[gpu].host = std::move(host);
}

}  // namespace

uint32_t Census::PositionOf(std::span<Label> labels) {
  std::string key;
  AppendLabelKey(labels, key);
  const auto [position, is_new] = positions_.try_emplace(std::move(key), times_.size());
  if (is_new) {
    reader_.Survey(labels);
    times_.push_back(TimeRange::Empty());
  }
  return position->second;
}

std::vector<uint32_t> Census::PositionsOf(const LabelTable& table) {
  std::vector<std::string> names = table.Names();
  std::erase_if(names, [this](const std::string& name) { return !reader_.Reads(name); });
  std::vector<LabelColumn> columns;
  Coding coding;
  for (const std::string& name : names) coding.emplace_back(name, columns.emplace_back(table.Column(name)).dictionary);
  auto& known = by_codes_[std::move(coding)];

  std::vector<uint32_t> positions(table.rows());
  std::vector<uint32_t> codes(columns.size());
  std::vector<Label> labels;
  for (size_t row = 0; row < positions.size(); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) codes[i] = columns[i].codes[row];
    const std::string_view bytes(reinterpret_cast<const char*>(codes.data()), codes.size() * sizeof(uint32_t));
    const auto [position, is_new] = known.try_emplace(bytes);
    if (is_new) {
      labels.clear();
      for (size_t i = 0; i < columns.size(); ++i) {
        if (codes[i] != 0) labels.push_back({names[i], columns[i][row]});
      }
      position->second = PositionOf(labels);
    }
    positions[row] = position->second;
  }
  return positions;
}

std::vector<uint32_t> Census::Add(const LabelTable& table, std::span<const TimeRange> times) {
  const std::optional<LabelColumn> identity = reader_.Reads(kMetricNameLabel) ? std::nullopt : table.Identity();
  auto& known = by_identity_[identity ? identity->dictionary : nullptr];
  std::vector<uint32_t> positions(table.rows(), kNobody);
  std::vector<uint32_t> strangers;
  for (uint32_t row = 0; row < positions.size(); ++row) {
    if (times[row].empty()) continue;
    if (const auto found = identity ? known.find(identity->codes[row]) : known.end(); found != known.end()) {
      positions[row] = found->second;
    } else {
      strangers.push_back(row);
    }
  }
  const std::vector<uint32_t> of_strangers = PositionsOf(table.Take(strangers));
  for (size_t i = 0; i < strangers.size(); ++i) {
    positions[strangers[i]] = of_strangers[i];
    if (identity) known.emplace(identity->codes[strangers[i]], of_strangers[i]);
  }
  for (size_t row = 0; row < positions.size(); ++row) {
    if (positions[row] != kNobody) times_[positions[row]].Include(times[row]);
  }
  return positions;
}

std::vector<Sighting> Census::ReadSightings() const {
  constexpr size_t kSightingsPerTask = 256;
  std::vector<std::string_view> keys(times_.size());
  for (const auto& [key, position] : positions_) keys[position] = key;
  std::vector<Sighting> sightings(keys.size());
  pool_.ParallelFor(CeilDiv(keys.size(), kSightingsPerTask), [&](size_t task) {
    for (size_t i = task * kSightingsPerTask; i < std::min(keys.size(), (task + 1) * kSightingsPerTask); ++i) {
      sightings[i] = reader_.Read(LabelsOfKey(keys[i]));
    }
  });
  return sightings;
}

Roster Census::Finish() {
  std::vector<Sighting> sightings = ReadSightings();
  const std::vector<uint32_t> gpu_of = NumberGpus(sightings, times_);

  std::vector<Identity> gpus(gpu_of.empty() ? 0 : std::ranges::max(gpu_of) + 1);
  std::vector<uint32_t> oldest_first(sightings.size());
  std::iota(oldest_first.begin(), oldest_first.end(), 0);
  // At equal times, the series that says the most about its GPU has the last word, and a whole card before a slice.
  std::ranges::stable_sort(oldest_first, {}, [&](uint32_t i) {
    return std::tuple(times_[i].max_ms, !sightings[i].index.empty(), sightings[i].slice <= "0");
  });
  for (const uint32_t i : oldest_first) {
    const Sighting& sighting = sightings[i];
    Identity& gpu = gpus[gpu_of[i]];
    for (const auto& [from, to] : {std::pair(&sighting.host, &gpu.host),
                                   {&sighting.index, &gpu.index},
                                   {&sighting.uuid, &gpu.uuid},
                                   {&sighting.model, &gpu.model},
                                   {&sighting.driver, &gpu.driver},
                                   {&sighting.region, &gpu.region}}) {
      if (!from->empty()) *to = *from;
    }
  }
  FollowRenamedHosts(sightings, gpu_of, gpus);

  std::vector<uint32_t> order(gpus.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint32_t i) {
    using Text = std::string_view;
    return std::tuple(Text(gpus[i].host), gpus[i].index.size(), Text(gpus[i].index), Text(gpus[i].uuid), i);
  });
  std::vector<uint32_t> places(gpus.size());
  Roster roster;
  roster.gpus.reserve(gpus.size());
  for (const uint32_t i : order) {
    places[i] = roster.gpus.size();
    roster.gpus.push_back(std::move(gpus[i]));
  }

  absl::btree_map<Owner, uint32_t> owners = {{Owner(), kNobody}};
  absl::flat_hash_map<std::string, uint32_t> slices = {{"", 0}};
  for (size_t i = 0; i < sightings.size(); ++i) {
    Sighting& sighting = sightings[i];
    const auto [owner, is_new] = owners.try_emplace(sighting.owner, roster.owners.size());
    if (is_new) roster.owners.push_back(sighting.owner);
    roster.addresses.push_back(std::make_unique<Address>(std::move(sighting.address)));
    roster.subjects.push_back({places[gpu_of[i]], owner->second,
                               slices.try_emplace(sighting.slice, slices.size()).first->second, sighting.slice_weight,
                               sighting.xid, roster.addresses.back().get()});
  }
  return roster;
}

std::vector<Subject> Census::Finish(History& history) {
  Roster roster = Finish();
  absl::flat_hash_map<std::string, const catalogue::Card*> cards;
  history.gpus.reserve(roster.gpus.size());
  for (auto& [host, index, uuid, model, driver, region] : roster.gpus) {
    const auto [card, is_new] = cards.try_emplace(model);
    if (is_new) card->second = catalogue::FindCard(model);
    history.gpus.push_back({std::move(host), std::move(index), std::move(uuid), std::move(model), std::move(driver),
                            std::move(region), card->second});
  }
  history.owners = std::move(roster.owners);
  history.addresses = std::move(roster.addresses);
  return std::move(roster.subjects);
}

}  // namespace kiln::doctor
