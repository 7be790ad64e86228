kiln_library(tuning
  SOURCES batch_tuner.cc chooser.cc crossover.cc knobs.cc ladder.cc launch_tuner.cc stages.cc
  USES kiln_base fmt::fmt)

kiln_test(tuning OPTIMIZED SOURCES tuning_test.cc USES kiln_tuning)
