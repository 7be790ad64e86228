#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/interrupt.h"
#include "compute/memory_budget.h"
#include "compute/operations.h"
#include "compute/panes.h"
#include "compute/scan_input.h"
#include "compute/simd/keyed_window.h"

// The SIMD back end's work on one row, compiled for each instruction set.
namespace kiln::compute {

// Scans series one after another, reusing its scratch. One for each thread.
class RowScanner {
 public:
  // Borrows `plan`, which is null unless the windows need sweeps.
  RowScanner(const ScanView& view, const ScanSpec& spec, const PanePlan* plan, MemoryBudget& budget,
             Interrupt interrupt);

  // Writes a cell for each step.
  void Scan(uint32_t row, double* cells);
  const ScanCounts& counts() const { return job_.counts; }

  struct Job {
    ScanView view;
    WindowCall call;
    const PanePlan* plan;
    Interrupt interrupt;
    std::shared_ptr<std::byte> scratch;  // A state for each pane, then one for each step.
    KeyedWindow keyed;
    ScanCounts counts;
  };

 private:
  Job job_;
};

void CombineRows(Arithmetic op, const double* left, const double* right, uint32_t steps, double* cells);
void ApplyToCells(CellFunction function, std::span<const double> cells, double* results);
double QuantileOfCells(double q, std::span<const double> cells);

}  // namespace kiln::compute
