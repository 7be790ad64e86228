#include "codec/test_samples.h"

#include <array>
#include <cmath>

#include "codec/chunk.h"

namespace kiln::codec {
namespace {

int64_t Below(std::mt19937_64& random, int64_t limit) { return static_cast<int64_t>(random() % limit); }

// The standard distributions need long doubles, which a library that carries stale markers cannot have.
double Around(std::mt19937_64& random, double mean) {
  double sum = 0;
  for (int i = 0; i < 3; ++i) sum += std::ldexp(static_cast<double>(random() >> 11), -52) - 1;
  return mean + sum;
}

void AddTimes(std::mt19937_64& random, size_t count, int64_t period_ms, int64_t& time_ms, Samples& samples) {
  const int64_t shape = Below(random, 4);
  for (size_t i = 0; i < count; ++i) {
    const int64_t jitter_ms = shape == 1 || shape == 2 ? Below(random, 1 + period_ms / 10) : 0;
    samples.times_ms.push_back(time_ms + jitter_ms);
    time_ms += period_ms * (shape >= 2 && Below(random, 100) == 0 ? 2 + Below(random, 400) : 1);
  }
}

void AddValues(std::mt19937_64& random, size_t count, Samples& samples) {
  const int64_t shape = Below(random, 9);
  const double power = PowerOfTen(static_cast<int>(Below(random, 3) == 0 ? 0 : Below(random, 10)));
  const int64_t spread = int64_t{1} << Below(random, Below(random, 4) == 0 ? 50 : 18);
  const int64_t unit = spread < (1 << 20) && Below(random, 5) == 0 ? int64_t{1} << Below(random, 21) : 1;
  int64_t level = Below(random, 4) == 0 ? -Below(random, spread) : Below(random, int64_t{1} << Below(random, 31));
  const double mean = shape == 7 ? 0 : 10;
  const double constant = Below(random, 2) == 0 ? Around(random, mean) : static_cast<double>(level) / power;
  for (size_t i = 0; i < count; ++i) {
    if (shape == 2 && Below(random, 150) == 0) level = Below(random, int64_t{1} << 30);
    if (shape == 3 || shape == 4) level += Below(random, 1 + spread / 1024) + spread / 512;
    if (shape == 4 && Below(random, 200) == 0) level = Below(random, 5);
    double value = static_cast<double>((level + (shape <= 2 ? Below(random, spread) : 0)) * unit) / power;
    if (shape == 5) value = constant;
    if (shape == 6) value = static_cast<float>(Around(random, mean));
    if (shape >= 7) value = Around(random, mean);
    samples.values.push_back(value);
  }
}

void Sprinkle(std::mt19937_64& random, size_t begin, Samples& samples) {
  const std::array<double, 9> odd = {
      StaleMarker(), FromBits(0x7ff8000000000001), -0.0, 808334905, M_PI, HUGE_VAL, -HUGE_VAL, 1.7e308, 5e-324};
  if (Below(random, 2) == 0) return;
  const int64_t kinds = 1 + Below(random, odd.size());
  const int64_t rarity = int64_t{1} << Below(random, 11);
  for (size_t i = begin; i < samples.size(); ++i) {
    if (Below(random, rarity) == 0) samples.values[i] = odd[Below(random, kinds)];
  }
}

}  // namespace

Samples RandomSamples(std::mt19937_64& random, size_t count, int64_t first_ms, int64_t period_ms) {
  Samples samples;
  while (samples.size() < count) {
    const size_t begin = samples.size();
    const size_t stretch = std::min<size_t>(count - begin, 1 + Below(random, 3000));
    AddTimes(random, stretch, period_ms, first_ms, samples);
    AddValues(random, stretch, samples);
    Sprinkle(random, begin, samples);
  }
  return samples;
}

}  // namespace kiln::codec
