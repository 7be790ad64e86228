#include "cluster/replica/partition_status.h"

namespace kiln::cluster {

std::string_view NameOf(PartitionState state) {
  switch (state) {
    case PartitionState::kLoading:
      return "loading";
    case PartitionState::kCatchingUp:
      return "catching_up";
    case PartitionState::kServing:
      return "serving";
    case PartitionState::kStuck:
      break;
  }
  return "stuck";
}

}  // namespace kiln::cluster
