kiln_library(power GLUE SOURCES advice.cc card_control.cc changes.cc follower.cc settings.cc USES kiln_nvml kiln_storage)

kiln_test(power SOURCES power_test.cc USES kiln_nvml_testing kiln_power)
