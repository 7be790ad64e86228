#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "bench/bench.h"

namespace kiln::bench {

// Takes each row as soon as it has been measured.
using AddRow = std::function<void(Row)>;

void RunFleet(const Options& options, const AddRow& add);
void RunJitter(const Options& options, const AddRow& add);
void RunPower(const Options& options, const AddRow& add);
void RunRatio(const Options& options, const AddRow& add);
void RunChurn(const Options& options, const AddRow& add);
void RunMixed(const Options& options, const AddRow& add);
void RunSimd(const Options& options, const AddRow& add);
void RunScrapes(const Options& options, const AddRow& add);
void RunMemory(const Options& options, const AddRow& add);
void RunEvents(const Options& options, const AddRow& add);
void RunSustained(const Options& options, const AddRow& add);
void RunPeak(const Options& options, const AddRow& add);
void RunOverload(const Options& options, const AddRow& add);
void RunTiers(const Options& options, const AddRow& add);
void RunBounds(const Options& options, const AddRow& add);
void RunBinning(const Options& options, const AddRow& add);
void RunTuning(const Options& options, const AddRow& add);
void RunDoctor(const Options& options, const AddRow& add);
void RunLimits(const Options& options, const AddRow& add);
void RunSoak(const Options& options, const AddRow& add);
void RunCluster(const Options& options, const AddRow& add);
void RunPeer(const Options& options, const AddRow& add);

// What Options::rows may hold, beside the names of queries.
std::span<const std::string_view> PeerRowNames();
std::vector<std::string_view> TierRowNames();
std::span<const std::string_view> TuningRowNames();
std::span<const std::string_view> LimitRowNames();

}  // namespace kiln::bench
