#pragma once

#include "support/error.h"

namespace kb {

// An Error that is the fault of the command line, or of a variable that stands in for it.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace kb
