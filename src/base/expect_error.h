#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/error.h"

namespace kiln {

// The message that `action` throws, which must be of `kind`; or "no error".
template <typename Action>
std::string ErrorOf(ErrorKind kind, Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  return "no error";
}

}  // namespace kiln
