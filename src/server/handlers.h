#pragma once

#include "server/call.h"
#include "server/parameters.h"

// The routes' handlers, which docs/api.md describes. They throw, and Api turns that into an answer.
namespace kiln::server {

// query_handlers.cc
Response HandleQuery(const Call& call);
Response HandleQueryRange(const Call& call);
Response HandleExemplars(const Call& call);
Response HandleFormatQuery(const Call& call);

// series_handlers.cc
Response HandleSeries(const Call& call);
Response HandleLabelNames(const Call& call);
Response HandleLabelValues(const Call& call);
Response HandleMetadata(const Call& call);
Response HandleCardinality(const Call& call);
// From `match[]`, `start` and `end`. With no `match[]`, every series that has the label `fallback`.
std::vector<compute::Selection> SelectionsOf(const Parameters& parameters, std::string_view fallback);

// doctor_handler.cc
Response HandleDoctor(const Call& call);

// compare_handler.cc
Response HandleCompare(const Call& call);

// limits_handler.cc
Response HandleLimits(const Call& call);

// fleet_handler.cc
Response HandleFleet(const Call& call);

// check_handler.cc
Response HandleCheckQuery(const Call& call);

// page_handlers.cc
Response HandlePage(const Call& call);
Response HandlePageAsset(const Call& call);

// export_handler.cc
Response HandleExport(const Call& call);

// write_handlers.cc
Response HandleRemoteWrite(const Call& call);
Response FailRemoteWrite(const Request& request, const Failure& failure);
Response HandleOtlp(const Call& call);
Response FailOtlp(const Request& request, const Failure& failure);
Response HandleLineProtocol(const Call& call);
Response FailLineProtocol(const Request& request, const Failure& failure);
Response HandlePing(const Call& call);
Response HandleEvents(const Call& call);

// admin_handlers.cc
Response HandleFlush(const Call& call);
Response HandleDeleteSeries(const Call& call);
Response HandleSnapshot(const Call& call);

// cluster_handlers.cc
Response HandleClusterStatus(const Call& call);
Response HandlePeer(const Call& call);
Response HandleReport(const Call& call);

// status_handlers.cc
Response HandleTiers(const Call& call);
Response HandleTuning(const Call& call);
Response HandleBuildInfo(const Call& call);
Response HandleFlags(const Call& call);
Response HandleRuntimeInfo(const Call& call);
Response HandleMetrics(const Call& call);
Response HandleReady(const Call& call);
Response HandleHealthy(const Call& call);

}  // namespace kiln::server
