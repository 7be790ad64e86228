#pragma once

#include <string_view>

namespace kiln::catalogue {

// Follows an earlier error, and tells nothing new.
inline constexpr int kCleanUpXid = 45;

// What the driver means by an XID, as a phrase. Empty for a code that is not known here.
constexpr std::string_view MeaningOfXid(int code) {
  switch (code) {
    case 13:
      return "a kernel raised an exception";
    case 31:
      return "a kernel used a bad address";
    case 43:
      return "a program's fault stopped its work";
    case kCleanUpXid:
      return "work was cleaned up after an earlier error";
    case 48:
      return "memory had an uncorrectable error";
    case 62:
      return "a controller on the card halted";
    case 63:
      return "a bad row of memory was noted for remapping";
    case 64:
      return "a bad row of memory could not be remapped";
    case 74:
      return "an NVLink failed";
    case 79:
      return "the GPU fell off the bus";
    case 92:
      return "memory has many corrected errors";
    case 94:
      return "a memory error was contained to one program";
    case 95:
      return "a memory error could not be contained";
    case 119:
      return "the card's firmware did not answer";
    case 120:
      return "the card's firmware failed";
    case 140:
      return "the card could not recover from a memory error";
    default:
      return "";
  }
}

}  // namespace kiln::catalogue
