kiln_library(probe SOURCES kernels.cu probe.cc schedule.cc USES kiln_gpu)
# wgmma exists only in sm_90a, whose PTX no later card can run.
set_target_properties(kiln_probe PROPERTIES CUDA_ARCHITECTURES "80-real;90a-real;90-virtual")

kiln_test(probe SOURCES probe_test.cc schedule_test.cc USES kiln_gpu_testing kiln_probe)
