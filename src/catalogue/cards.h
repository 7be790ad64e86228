#pragma once

#include <span>
#include <string_view>

namespace kiln::catalogue {

// A model's nominal figures, as its maker states them. Rates are for a second, and dense.
struct Card {
  std::string_view name;
  std::string_view words;  // All of these stand in a model name of this card, with blanks between them.
  double watts;
  double memory_gb;
  double memory_bytes;
  double tensor_flops;  // In 16 bits.
  double fp32_flops;
  double pcie_bytes;  // Each way.
  double boost_mhz;
  double tensor_mhz = boost_mhz;  // The clock for which `tensor_flops` is stated. Hopper's is below its boost.
};

// A variant stands before the card whose words it includes.
std::span<const Card> Cards();

// Whether each of `words` is a word of `model`, whatever their case and punctuation.
bool HasWords(std::string_view model, std::string_view words);

// Takes a name of Cards(), or a model name as a driver or an exporter gives it, in any case. Null if it is unknown.
const Card* FindCard(std::string_view model);

}  // namespace kiln::catalogue
