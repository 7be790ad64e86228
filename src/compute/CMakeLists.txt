kiln_library(compute
  SOURCES accelerator.cc memory_budget.cc panes.cc bins/simd_bin_ring.cc cuda/cuda_backend.cu simd/keyed_window.cc
          simd/prefetch.cc simd/row_kernels.cc simd/simd_backend.cc ceiling.cc shards/shard_rows.cc
          shards/sharded_scanner.cc
  USES kiln_codec kiln_gpu fmt::fmt)
set_source_files_properties(cuda/cuda_backend.cu simd/row_kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

kiln_library(compute_testing SOURCES emulated_accelerator.cc test_hardware.cc USES kiln_compute kiln_nccl_testing)

kiln_test(compute OPTIMIZED
  SOURCES backend_test.cc panes_test.cc scan_test.cc window_states_test.cc bins/bin_ring_test.cc
          simd/keyed_window_test.cc
  USES kiln_codec_testing kiln_compute_testing)
