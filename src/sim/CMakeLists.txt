kiln_library(sim
  SOURCES card.cc fleet.cc metric.cc schedule.cc story.cc troubled_fleet.cc
  USES kiln_model fmt::fmt)

kiln_test(sim OPTIMIZED SOURCES fleet_test.cc USES kiln_sim)
