kiln_library(codec SOURCES check.cc decoder.cc encoder.cc transpose.cc USES kiln_model hwy::hwy)
set_source_files_properties(transpose.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Leaves AVX-512 with its population count (AVX3_DL), AVX2 and the baseline. Each target costs build time.
target_compile_definitions(kiln_codec PUBLIC
  "$<$<COMPILE_LANGUAGE:CXX>:HWY_DISABLED_TARGETS=(HWY_AVX10_2|HWY_AVX3_SPR|HWY_AVX3_ZEN4|HWY_AVX3|HWY_SSE4|HWY_SSE2)>")

kiln_library(codec_testing SOURCES test_samples.cc USES kiln_codec)
kiln_test(codec OPTIMIZED SOURCES codec_test.cc USES kiln_codec_testing)
