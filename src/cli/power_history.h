#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cli/data_source.h"
#include "power/advice.h"

namespace kiln::cli {

// What the series do not tell is empty.
struct CardName {
  std::string host;
  std::string gpu;
  std::string uuid;
  std::string model;
};

struct CardHistory {
  CardName name;
  power::History history;
};

// Asks for the inputs of power advice. It takes the series that have all the labels of any one of `selections`, where
// an empty value is a label that they lack. Throws kLimitExceeded if those are of too many cards.
std::vector<CardHistory> ReadPowerHistories(DataSource& source, std::span<const server::Fields> selections,
                                            int64_t start_ms, int64_t end_ms);

}  // namespace kiln::cli
