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
