# These sources of src/ are compiled again, which spares the instrumented build all else that their libraries use.
set(targets blocks.cc checked_sink.cc events.cc log.cc promql.cc ram_folder.cc target.cc wire.cc
            ../../src/agent/spool.cc ../../src/cluster/log/announcement.cc ../../src/cluster/log/record.cc
            ../../src/server/parameters.cc)
set(libraries kiln_codec_testing kiln_ingest_testing kiln_migrate kiln_rules kiln_faulty_env_testing)

kiln_test(fuzz SOURCES ${targets} fuzz_test.cc USES ${libraries})

if(KILN_FUZZ)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir OUTPUT_VARIABLE clang_files
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_executable(kiln_fuzz ${targets} main.cc)
  target_link_libraries(kiln_fuzz PRIVATE ${libraries} ${clang_files}/lib/linux/libclang_rt.fuzzer_no_main-x86_64.a)
endif()
