// A bin is two vectors of two doubles, which every x86-64 has: one to add to, and one to raise. Wider vectors would
// hold several events, which may meet in a bin.
#include <hwy/highway.h>

#include "compute/bins/bin_jobs.h"
#include "compute/bins/bin_ring.h"

namespace kiln::compute {
namespace {

class SimdBinRing : public BinRing {
 public:
  explicit SimdBinRing(uint32_t slots) : slots_(slots) {}

  void Reserve(uint32_t groups) override { bins_.resize(std::max(bins_.size(), size_t{groups} * slots_)); }

  void Add(const BinEvents& events) override {
    namespace vectors = hwy::HWY_NAMESPACE;
    const vectors::Full128<double> pair;
    const auto one = vectors::Set(pair, 1);
    const auto first_sign = vectors::Dup128VecFromValues(pair, -0.0, 0.0);
    const RingView ring = View(events.bins);
    for (size_t i = 0; i < events.values.size(); ++i) {
      Bin& bin = ring.At(events.groups[i], events.offsets_ms[i] / events.bin_ms);
      const auto value = vectors::Set(pair, events.values[i]);
      vectors::Store(vectors::Add(vectors::Load(pair, &bin.count), vectors::InterleaveLower(pair, one, value)), pair,
                     &bin.count);
      const auto offered = vectors::Xor(value, first_sign);
      const auto extremes = vectors::Load(pair, &bin.negated_min);
      vectors::Store(vectors::IfThenElse(vectors::Gt(offered, extremes), offered, extremes), pair, &bin.negated_min);
    }
  }

  std::vector<Bin> Read(std::span<const uint32_t> groups, BinRange bins) override {
    std::vector<Bin> result(groups.size() * bins.count);
    ForEach(groups.size(), bins, ReadBinsJob{View(bins), groups.data(), bins.count, result.data()});
    return result;
  }

  void Write(BinRange bins, std::span<const Bin> contents) override {
    if (!contents.empty())
      ForEach(contents.size() / bins.count, bins, WriteBinsJob{View(bins), contents.data(), bins.count});
  }

  void Clear(BinRange bins) override { ForEach(bins_.size() / slots_, bins, ClearBinsJob{View(bins)}); }

 private:
  RingView View(BinRange bins) { return {bins_.data(), slots_, bins}; }

  template <typename Job>
  static void ForEach(size_t rows, BinRange bins, const Job& job) {
    for (uint32_t row = 0; row < rows; ++row) {
      for (uint32_t bin = 0; bin < bins.count; ++bin) job(row, bin);
    }
  }

  uint32_t slots_;
  std::vector<Bin> bins_;
};

}  // namespace

std::unique_ptr<BinRing> NewSimdBinRing(uint32_t slots) { return std::make_unique<SimdBinRing>(slots); }

}  // namespace kiln::compute
