#include "cli/command_line.h"

#include <gmock/gmock.h>

#include "base/env.h"

namespace kiln::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CommandLineTest : public testing::Test {
 protected:
  Invocation Parse(const std::vector<std::string>& words) const { return ParseCommandLine(commands, words); }

  std::string ErrorOf(const std::vector<std::string>& words) const {
    try {
      Parse(words);
    } catch (const UsageError& error) {
      return error.what();
    }
    return "(no error)";
  }

  std::string Config(std::string_view yaml) const {
    const std::filesystem::path path = directory.path() / "kiln.yml";
    Env::System().Create(path)->Append(yaml);
    return path;
  }

  const std::vector<Command> commands = {ServeCommand(),  DemoCommand(),    ImportCommand(), QueryCommand(),
                                         VerifyCommand(), RestoreCommand(), BenchCommand()};
  const TemporaryDirectory directory;
};

TEST_F(CommandLineTest, WordsWithOneDashAreValuesAndOperands) {
  const Arguments arguments = Parse({"query", "--start", "-2h", "-foo", "--end=-1h", "--file", "-"}).arguments;
  EXPECT_THAT(arguments.operands, ElementsAre("-foo"));
  EXPECT_EQ(arguments.Text("start"), "-2h");
  EXPECT_EQ(arguments.Text("end"), "-1h");
  EXPECT_EQ(arguments.Text("file"), "-");
  EXPECT_THAT(Parse({"import", "[a,b]", "serve", "--", "--help"}).arguments.operands,
              ElementsAre("[a,b]", "serve", "--help"));
  EXPECT_EQ(Parse({"serve", "--data", "[a=b, c]"}).arguments.Text("data"), "[a=b, c]");
}

TEST_F(CommandLineTest, NamesTheMistake) {
  EXPECT_THAT(ErrorOf({}), HasSubstr("serve, demo"));
  EXPECT_THAT(ErrorOf({"sevre"}), HasSubstr("no command 'sevre'"));
  EXPECT_THAT(ErrorOf({"serve", "--tepid", "x"}), HasSubstr("kiln serve has no flag --tepid"));
  EXPECT_THAT(ErrorOf({"serve", "--data", "--listen", "x"}), HasSubstr("--data needs a value"));
  EXPECT_THAT(ErrorOf({"serve", "--data", "a", "--data", "b"}), HasSubstr("--data is given twice"));
  EXPECT_THAT(ErrorOf({"serve", "folder"}), HasSubstr("did not expect 'folder'"));
  EXPECT_THAT(ErrorOf({"query"}), HasSubstr("needs EXPR"));
  EXPECT_THAT(ErrorOf({"query", "1", "+", "1"}), HasSubstr("in quotes"));
  EXPECT_THAT(ErrorOf({"query", "1", "--file", "f", "--url", "u"}), HasSubstr("--file and --url"));
}

TEST_F(CommandLineTest, EveryFlagIsInTheHelpAndCanStandInTheFile) {
  for (const Command& command : commands) {
    EXPECT_THAT(Parse({"--help"}).text, HasSubstr(command.summary));
    EXPECT_EQ(Parse({"help"}).text, Parse({"--help"}).text);
    EXPECT_EQ(Parse({"help", command.name}).text, Parse({command.name, "--help"}).text);
    for (const Flag& flag : command.flags) {
      EXPECT_THAT(Parse({command.name, "-h"}).text, HasSubstr("--" + flag.name));
      std::vector<std::string> words = {"--config", Config(flag.name + ": true"), command.name};
      if (command.operands.required) words.emplace_back("operand");
      EXPECT_EQ(Parse(words).arguments.Text(flag.name), "true") << command.name << " --" << flag.name;
    }
  }
}

TEST_F(CommandLineTest, TheCommandLineBeatsTheFileWhichBeatsTheDefault) {
  const std::string config =
      Config("\xef\xbb\xbf# Shared\r\ndata: d\r\nhot_age: 1h\r\nthreads: 3\r\nlabels: [a, b]\r\nstep: 1m\r\n");
  const Arguments serve = Parse({"serve", "--threads", "5", "--config", config}).arguments;
  EXPECT_EQ(serve.Text("threads"), "5");
  EXPECT_EQ(serve.Text("hot-age"), "1h");
  EXPECT_EQ(serve.Text("listen"), "127.0.0.1:9490");
  EXPECT_FALSE(serve.Text("step"));

  const Arguments query = Parse({"query", "1", "--url", "u", "--config", config}).arguments;
  EXPECT_FALSE(query.Text("data"));
  EXPECT_THAT(query.List("labels"), ElementsAre("a", "b"));
}

TEST_F(CommandLineTest, ASwitchTakesNoValue) {
  const std::vector<Command> toys = {
      {.name = "run", .operands = {"WORD", false, true}, .flags = {{"fast", "", "", "", {"pace"}}, {"pace", "N", ""}}},
      {.name = "walk", .flags = {{"fast", "N", ""}}}};
  const auto parse = [&](const std::vector<std::string>& words) { return ParseCommandLine(toys, words).arguments; };
  EXPECT_FALSE(parse({"run"}).IsOn("fast"));
  EXPECT_TRUE(parse({"--fast", "run"}).IsOn("fast"));
  EXPECT_THAT(parse({"run", "--fast", "home"}).operands, ElementsAre("home"));
  EXPECT_THAT(parse({"run", "--", "ls", "--fast", "--", "-h"}).operands, ElementsAre("ls", "--fast", "--", "-h"));
  EXPECT_EQ(parse({"walk", "--fast", "3"}).Text("fast"), "3");
  EXPECT_TRUE(parse({"run", "--config", Config("fast: True")}).IsOn("fast"));
  EXPECT_FALSE(parse({"run", "--fast=false", "--config", Config("fast: true")}).IsOn("fast"));
  EXPECT_FALSE(parse({"run", "--config", Config("fast: false\npace: 1")}).IsOn("fast"));
  EXPECT_THROW(parse({"run", "--fast", "--pace", "1"}), UsageError);
  EXPECT_THROW(parse({"run", "--fast=quite"}), UsageError);
}

TEST_F(CommandLineTest, AListMayBeGivenInParts) {
  EXPECT_THAT(Parse({"serve", "--scrape", "a:1,b:2", "--data", "d", "--scrape=c:3"}).arguments.List("scrape"),
              ElementsAre("a:1", "b:2", "c:3"));
}

TEST_F(CommandLineTest, APrometheusFileMayStandForTheFileOfFlags) {
  const std::string config = Config("storage: {}\nscrape_configs:\n- job_name: a\n");
  EXPECT_EQ(Parse({"serve", "--config", config}).arguments.Text("config.file"), config);
  EXPECT_THAT(ErrorOf({"serve", "--config", config, "--config.file", "other.yml"}), HasSubstr("give one"));
}

TEST_F(CommandLineTest, NamesTheMistakeInTheFile) {
  const auto error_of = [&](std::string_view yaml) { return ErrorOf({"serve", "--config", Config(yaml)}); };
  EXPECT_THAT(error_of("lisen: x"), HasSubstr("kiln.yml: unknown key 'lisen'"));
  EXPECT_THAT(error_of("data: a\ndata: b"), HasSubstr("line 2: 'data' is given twice"));
  EXPECT_THAT(error_of("data:"), HasSubstr("'data' needs a value"));
  EXPECT_THAT(error_of("data: {a: b}"), HasSubstr("'data' needs a value"));
  EXPECT_THAT(error_of("- data"), HasSubstr("line 1: expected"));
  EXPECT_THAT(error_of("threads: 1\ndata: [a"), HasSubstr("kiln.yml, line "));
  EXPECT_EQ(error_of(""), "(no error)");
  EXPECT_THAT(ErrorOf({"serve", "--config", directory.path() / "absent"}), HasSubstr("absent: No such file"));
  EXPECT_THAT(ErrorOf({"serve", "--config", directory.path()}), HasSubstr("Is a directory"));
}

}  // namespace
}  // namespace kiln::cli
