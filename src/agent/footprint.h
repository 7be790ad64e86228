#pragma once

namespace kiln::agent {

// Unmaps the pages of code and constants that loading the program has touched. Most belong to libraries that an agent
// never calls; the others come back from the page cache as they are used.
void ReleaseStartUpPages();

}  // namespace kiln::agent
