#include "server/page_archive.h"

// The assembler includes the file, so no source is generated and this one can be linted without a build.
asm(".pushsection .rodata\n"
    "kiln_page_archive_begin:\n"
    ".incbin \"" KILN_PAGE_ARCHIVE
    "\"\n"
    "kiln_page_archive_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char kiln_page_archive_begin[];
extern "C" [[gnu::visibility("hidden")]] const char kiln_page_archive_end[];

namespace kiln::server {

std::string_view PageArchive() { return {kiln_page_archive_begin, kiln_page_archive_end}; }

}  // namespace kiln::server
