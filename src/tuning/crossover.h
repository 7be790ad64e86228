#pragma once

#include <cstdint>
#include <mutex>

#include "tuning/chooser.h"
#include "tuning/kinds.h"
#include "tuning/knobs.h"

namespace kiln::tuning {

// The time of a query on one back end. Work is in rough seconds of one core.
struct CostModel {
  double fixed_seconds;
  double seconds_per_work;

  double Predict(double work) const { return fixed_seconds + seconds_per_work * work; }
  // Moves each term towards the measurement by its share of the prediction, so old measurements fade.
  void Learn(double work, double seconds);
};

// Sends each kind of query to the back end on which it has been quicker. Where it has run on only one, a cost model of
// the other says how soon that is worth a trial, and whether the CPU may have one at all. Thread-safe.
class Crossover {
 public:
  struct Query {
    Kind kind;            // Apart from its series.
    uint64_t series = 0;  // Of its largest selector that reaches data on the GPU.
  };
  struct Outcome {
    bool on_gpu = false;
    uint64_t steps = 0;
    double work = 0;
    double seconds = 0;
  };
  struct Models {
    CostModel cpu = {30e-6, 0.25};
    CostModel gpu = {100e-6, 0.005};
  };

  Pin& pin() { return pin_; }
  bool ChoosesGpu(const Query& query);
  // Of a query that succeeded.
  void Record(const Query& query, const Outcome& outcome);

  // Its value is the fewest series from which all of the latest kinds of query go to the GPU.
  Choice choice() const;
  Models models() const;

 private:
  struct Known {
    uint64_t series;
    Chooser chooser;
    Outcome last;
  };

  Pin pin_;
  mutable std::mutex mutex_;
  Models models_;
  KindTable<Known> kinds_;
  Choice choice_{Knob::kCrossoverSeries};
};

}  // namespace kiln::tuning
