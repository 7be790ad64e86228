set(KILN_PAGE_ARCHIVE ${CMAKE_CURRENT_BINARY_DIR}/page.bin)
set(KILN_PAGE_ARCHIVE ${KILN_PAGE_ARCHIVE} PARENT_SCOPE)
file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS src/*)
add_custom_command(OUTPUT ${KILN_PAGE_ARCHIVE}
  COMMAND ${PROJECT_SOURCE_DIR}/tools/web-packages
  COMMAND node build.ts ${KILN_PAGE_ARCHIVE}
  DEPENDS ${page_sources} build.ts package-lock.json
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Bundling the web page" VERBATIM)
add_custom_target(web_page DEPENDS ${KILN_PAGE_ARCHIVE})

# It replaces node_modules, so it waits for the bundle.
add_custom_target(web_test_packages COMMAND ${PROJECT_SOURCE_DIR}/tools/web-packages --all)
add_dependencies(web_test_packages web_page)
add_dependencies(tests web_test_packages kiln)
foreach(name access demo fleet_route server text)
  add_test(NAME WebPage.${name} COMMAND node test/${name}.test.ts WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(WebPage.${name} PROPERTIES ENVIRONMENT KILN_PROGRAM=$<TARGET_FILE:kiln> SKIP_RETURN_CODE 77)
endforeach()
