#pragma once

#include <cmath>

#include "base/host_device.h"

namespace kiln {

// Kahan-Neumaier summation, step for step as Prometheus does it.
struct CompensatedSum {
  double sum = 0;
  double error = 0;

  KILN_HOST_DEVICE void Add(double value) {
    const double next = sum + value;
    const bool sum_is_larger = std::fabs(sum) >= std::fabs(value);
    const double lost = ((sum_is_larger ? sum : value) - next) + (sum_is_larger ? value : sum);
    error = std::fabs(next) == HUGE_VAL ? 0 : error + lost;
    sum = next;
  }

  // Exactly, so that the mean of a constant is that constant.
  KILN_HOST_DEVICE void AddProduct(double value, double times) {
    const double product = value * times;
    Merge({product, std::fma(value, times, -product)});
  }

  KILN_HOST_DEVICE void Merge(const CompensatedSum& other) {
    error += other.error;
    Add(other.sum);
  }

  KILN_HOST_DEVICE double Total() const { return sum + error; }
  KILN_HOST_DEVICE double Mean(double count) const {
    if (error == 0) return sum / count + error;  // A GPU takes a slow path to divide zero.
    return sum / count + error / count;
  }
};

}  // namespace kiln
