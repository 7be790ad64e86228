#pragma once

#include <span>

#include "ingest/remote_write_sink.h"
#include "promql/testing/awkward_fleet.h"
#include "promql/testing/series.h"
#include "server/http_client.h"

// Writes series to a server with Prometheus's API, and asks it queries.
namespace kiln::promql {

// The fleet on which servers are compared.
inline constexpr int64_t kStartMs = 1'700'000'000'000;
inline constexpr FleetShape kShape{
    .hosts = 5, .gpus_per_host = 3, .times = {kStartMs, kStartMs + 7 * kHourMs}, .interval_ms_min = 2000};

// Borrows `client`. It throws unless a write succeeds.
ingest::RemoteWriteSink SinkOf(server::HttpClient& client);

// In slices of time, since Prometheus refuses samples that are an hour older than its newest.
void Write(server::HttpClient& client, std::span<const Series> fleet, TimeRange times);

// Throws as Evaluate does.
Answer Ask(server::HttpClient& client, const Query& query);

}  // namespace kiln::promql
