#pragma once

#include "kafka_broker.h"
#include "test_cluster.h"

// Parts of one test, since a broker takes long to start.
namespace kiln::end_to_end {

// answers.cc: each leaves the cluster empty, and writes and asks at its nodes in turn.
void ExpectScriptsToHold(TestCluster& cluster);
void ExpectRandomQueriesToHold(TestCluster& cluster);
void ExpectTheDoctorToAgreeWithASingleNode(TestCluster& cluster);

// operations.cc: each has a cluster of its own.
void ExpectWrongSettingsToBeRefused(KafkaBroker& broker);
void ExpectAPartitionWithoutOwnerToBeAnError(KafkaBroker& broker);
void ExpectTokensToHoldBetweenNodes(KafkaBroker& broker);

}  // namespace kiln::end_to_end
