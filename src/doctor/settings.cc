#include "doctor/settings.h"

#include "catalogue/cards.h"

namespace kiln::doctor {

double Prices::GpuHourOf(std::string_view model) const {
  for (const auto& [words, price] : gpu_hour_by_model) {
    if (catalogue::HasWords(model, words)) return price;
  }
  return gpu_hour;
}

}  // namespace kiln::doctor
