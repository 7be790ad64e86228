// What arrives over HTTP, from senders, scraped targets and the servers that Kiln imports from.

#include "checked_sink.h"
#include "ingest/exposition.h"
#include "ingest/exposition_file.h"
#include "ingest/line_protocol.h"
#include "ingest/otlp.h"
#include "ingest/remote_write.h"
#include "ingest/remote_write_sink.h"
#include "migrate/sample_api.h"
#include "net/url.h"
#include "objects/s3_location.h"
#include "server/parameters.h"
#include "storage/frame.h"

namespace kiln::fuzz {
namespace {

using ingest::BytesField;
using ingest::ExpositionReader;
using ingest::Fixed64Field;
using ingest::OtlpEncoding;
using ingest::RemoteWriteVersion;
using ingest::VarintField;

uint64_t DigestOfRemoteWrite(std::string_view body, RemoteWriteVersion version) {
  MetadataStore metadata;
  return DigestOfDecoded(
      [&](Sink& sink) { return ingest::DecodeRemoteWrite(body, version, sink, {kDecodedBytesMax, &metadata}); });
}

template <RemoteWriteVersion kVersion>
void DecodeRemoteWrite(std::string_view message) {
  const std::string body = ingest::Snappy(message);
  const uint64_t digest = DigestOfRemoteWrite(body, kVersion);
  uint64_t passed_on = 0;
  ingest::RemoteWriteSink sender(
      [&](std::string_view sent) { passed_on += DigestOfRemoteWrite(sent, RemoteWriteVersion::kOne); }, 256);
  MustWork("passing a request on", [&] { ingest::DecodeRemoteWrite(body, kVersion, sender); });
  Require(passed_on == digest, "a request that is passed on keeps its samples");
}

std::string SeedLabels() {
  return BytesField(1, BytesField(1, "__name__") + BytesField(2, "power")) +
         BytesField(1, BytesField(1, "gpu") + BytesField(2, "0"));
}

std::string SeedSampleFields() {
  return BytesField(2, Fixed64Field(1, BitsOf(1.5)) + VarintField(2, 1000)) +
         BytesField(2, Fixed64Field(1, kStaleBits) + VarintField(2, 2000)) + BytesField(3, "") + BytesField(4, "");
}

std::string FirstVersionSeed() {
  return BytesField(1, SeedLabels() + SeedSampleFields()) +
         BytesField(3, VarintField(1, 2) + BytesField(2, "power") + BytesField(4, "help") + BytesField(5, "watts"));
}

Inputs SecondVersionSeeds() {
  std::string seed;
  for (const std::string_view symbol : {"", "__name__", "power", "gpu", "0", "help"}) seed += BytesField(4, symbol);
  return {seed + BytesField(5, BytesField(1, "\1\2\3\4") + SeedSampleFields() +
                                   BytesField(5, VarintField(1, 1) + VarintField(3, 5) + VarintField(4, 5)))};
}

// For a decoder that takes gzip too.
void DecodePlainAndGzipped(std::string_view body,
                           const std::function<ingest::Report(std::string_view, Sink&)>& decode) {
  const auto digest_of = [&](std::string_view bytes) {
    return DigestOfDecoded([&](Sink& sink) { return decode(bytes, sink); });
  };
  const uint64_t digest = digest_of(body);
  if (ChoiceFor(body, 8) != 0 || ingest::IsGzip(ingest::MemoryInput(body))) return;
  MustWork("the gzipped body", [&] { Require(digest_of(GzipInPieces(body)) == digest, "gzip changes no sample"); });
}

template <OtlpEncoding kEncoding>
void DecodeOtlp(std::string_view input) {
  DecodePlainAndGzipped(input, [](std::string_view body, Sink& sink) {
    MetadataStore metadata;
    ingest::Report report = ingest::DecodeOtlp(body, kEncoding, sink, {kDecodedBytesMax, &metadata});
    ingest::OtlpSuccessBody(report, kEncoding);
    return report;
  });
}

Inputs OtlpSeeds() {
  const auto attribute = [](std::string_view key, const std::string& value) {
    return BytesField(1, key) + BytesField(2, value);
  };
  const std::string text = attribute("service.name", BytesField(1, "train"));
  const std::string list = BytesField(1, VarintField(2, 1)) + BytesField(1, VarintField(3, 7)) +
                           BytesField(1, Fixed64Field(4, BitsOf(0.5))) + BytesField(1, BytesField(7, "raw")) +
                           BytesField(1, BytesField(6, BytesField(1, text)));
  const std::string resource = BytesField(1, text) + BytesField(1, attribute("host.cards", BytesField(5, list)));
  const std::string time = Fixed64Field(3, 2'000'000'000);
  const std::string number = time + BytesField(7, text) + Fixed64Field(4, BitsOf(1.5)) + BytesField(5, "");
  const std::string distribution = time + Fixed64Field(4, 3) + Fixed64Field(5, BitsOf(4.5));
  const std::string buckets = Fixed64Field(6, 1) + BytesField(6, "\2" + std::string(7, '\0')) +
                              Fixed64Field(7, BitsOf(0.25)) + BytesField(9, text);
  const std::string quantile = BytesField(6, Fixed64Field(1, BitsOf(0.5)) + Fixed64Field(2, BitsOf(2.0)));
  const std::string cumulative = VarintField(2, 2);
  const Inputs kinds = {
      BytesField(5, BytesField(1, number) + BytesField(1, Fixed64Field(3, 900'000'000'000) + Fixed64Field(6, 7))),
      BytesField(7, BytesField(1, number + VarintField(8, 1)) + cumulative + VarintField(3, 1)),
      BytesField(9, BytesField(1, distribution + buckets) + cumulative), BytesField(10, BytesField(1, time)),
      BytesField(11, BytesField(1, distribution + quantile))};
  Inputs seeds;
  for (const std::string& data : kinds) {
    const std::string metric = BytesField(1, "gpu.power") + BytesField(2, "help") + BytesField(3, "By/s") + data;
    seeds.push_back(BytesField(1, BytesField(1, resource) + BytesField(2, BytesField(2, metric))));
  }
  return seeds;
}

template <int64_t kUnitNs>
void DecodeLines(std::string_view input) {
  DecodePlainAndGzipped(input, [](std::string_view body, Sink& sink) {
    return ingest::DecodeLineProtocol(body, {kUnitNs, ingest::kTestNowMs, "db"}, sink, {kDecodedBytesMax});
  });
}

// A scraper guesses each series from the scrape before.
template <ingest::ExpositionFormat kFormat>
void ReadScrape(std::string_view text) {
  const auto read = [&](const Inputs& guesses, Inputs& series) {
    std::string all;
    ExpositionReader reader(text, kFormat);
    for (ExpositionReader::Line line{};
         (line = reader.Next(series.size() < guesses.size() ? guesses[series.size()] : std::string_view())) !=
         ExpositionReader::Line::kEnd;) {
      if (line != ExpositionReader::Line::kSample) {
        all.append(reader.family()).append(ingest::Unescape(reader.text()));
        continue;
      }
      series.emplace_back(reader.series());
      for (const auto& [name, value] : reader.Labels()) all.append(name).append(value);
      AppendFixed(all, reader.value());
      AppendFixed(all, reader.time_ms().value_or(0));
    }
    return all;
  };
  Inputs guesses;
  const std::string first = read({}, guesses);
  if (!guesses.empty() && ChoiceFor(text, 2) == 0) guesses.erase(guesses.begin());
  Inputs series;
  MustWork("a second scrape", [&] { Require(read(guesses, series) == first, "guesses change nothing"); });
}

void DecodeExpositionFile(std::string_view text) {
  const ingest::Input input = ingest::MemoryInput(text);
  ingest::LooksLikeExposition(input);
  DigestOfDecoded([&](Sink& sink) { return ingest::DecodeExposition(input, {}, std::nullopt, sink); });
}

void DecodeImported(const std::function<void(migrate::SeriesWriter&)>& decode) {
  DigestOfDecoded([&](Sink& sink) {
    migrate::SeriesWriter writer(sink, migrate::kApiTimes);
    decode(writer);
    return writer.Finish();
  });
}

void DecodeChunkStream(std::string_view answer) {
  DecodeImported([&](migrate::SeriesWriter& writer) { migrate::DecodeRemoteRead(answer, {{"dc", "eu"}}, writer); });
}

std::string ChunkStreamOf(std::string_view message) {
  std::string stream;
  AppendVarint(stream, message.size());
  AppendFixed(stream, __builtin_bswap32(storage::Checksum(message)));
  return stream.append(message);
}

std::string ChunkedSeriesSeed() {
  constexpr auto kXorChunk = std::to_array<uint8_t>({0, 3, 2, 0x3f, 0xf0, 0, 0, 0, 0, 0, 0, 9, 0xc2, 0x0c, 0});
  return BytesField(
      1, SeedLabels() + BytesField(2, VarintField(3, 1) + BytesField(4, AsChars(std::span<const uint8_t>(kXorChunk)))));
}

void DecodeQueryAnswer(std::string_view answer) {
  DecodeImported([&](migrate::SeriesWriter& writer) { migrate::DecodeQueryAnswer(std::string(answer), writer); });
}

void ReadParameters(std::string_view query) {
  const auto parameters = server::Parameters::OfUrl({.query = std::string(query)});
  parameters.Range();
  parameters.Duration("step");
  parameters.Limit();
  parameters.Boolean("stats");
  ingest::EventFormatOf(server::MediaType(parameters.Text("type").value_or("")));
  server::DecodeLabelName(parameters.Text("name").value_or("job"));
}

void ReadUrl(std::string_view text) {
  net::HidePassword(text);
  const net::Fields form = net::DecodeForm(text);
  Require(net::DecodeForm(net::EncodeForm(form)) == form, "a form comes back from its encoding");
  Require(net::DecodePath(net::EncodePath(text)) == text, "a path comes back from its encoding");
  if (const std::optional<net::Url> url = net::Url::Parse(text)) url->Resolve(url->query);
  if (!text.starts_with(objects::kS3Scheme)) return;
  const std::string spelled = objects::S3Location::Parse(text).ToString();
  MustWork("reading a stored location",
           [&] { Require(objects::S3Location::Parse(spelled).ToString() == spelled, "a location has one spelling"); });
}

}  // namespace

Target WireTarget() {
  return {"wire",
          {{'1', DecodeRemoteWrite<RemoteWriteVersion::kOne>, [] { return Inputs{FirstVersionSeed()}; }},
           {'2', DecodeRemoteWrite<RemoteWriteVersion::kTwo>, SecondVersionSeeds},
           {'s', [](std::string_view body) { DigestOfRemoteWrite(body, RemoteWriteVersion::kOne); },
            [] { return Inputs{ingest::Snappy(FirstVersionSeed())}; }},
           {'o', DecodeOtlp<OtlpEncoding::kProtobuf>, OtlpSeeds},
           {'j', DecodeOtlp<OtlpEncoding::kJson>},
           {'l', DecodeLines<1>, [] { return Inputs{GzipInPieces("gpu,id=0 power=1 1000000\n")}; }},
           {'L', DecodeLines<kSecondMs * kMillisecondNs>},
           {'t', ReadScrape<ingest::ExpositionFormat::kText>},
           {'m', ReadScrape<ingest::ExpositionFormat::kOpenMetrics>},
           {'x', DecodeExpositionFile},
           {'r', [](std::string_view message) { DecodeChunkStream(ChunkStreamOf(message)); },
            [] { return Inputs{ChunkedSeriesSeed()}; }},
           {'R', DecodeChunkStream, [] { return Inputs{ChunkStreamOf(ChunkedSeriesSeed())}; }},
           {'q', DecodeQueryAnswer},
           {'p', ReadParameters},
           {'u', ReadUrl}}};
}

}  // namespace kiln::fuzz
