#include <fmt/format.h>
#include <sys/stat.h>

#include <latch>
#include <thread>

#include "observers/observers.h"
#include "tests/observers/linear_net.h"
#include "tests/support/files.h"
#include "tests/support/nets.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

template <typename Observer, typename... Arguments>
const Observer* Attach(LiveNet& live, const Arguments&... arguments) {
  return static_cast<const Observer*>(
      live.net->AttachObserver(std::make_unique<Observer>(live.net.get(), arguments...)));
}

Histogram InputIn(const fs::path& path) { return ReadDump(path).Find({"x", 0})->histogram; }

class Dumping : public testing::Test {
 protected:
  void TearDown() override { caffe2::ClearGlobalNetObservers(); }
  ScratchFolder folder_;
};

TEST_F(Dumping, PeriodsHoldTheirRunsAndTheFinalFileAll) {
  {
    LiveNet live(NegateThenRelu());
    Attach<HistogramNetObserver>(live, folder_ / "a.b.json", 16, 2);
    Attach<OutputMinMaxNetObserver>(live, folder_ / "ranges", 4, ",");
    for (const float x : {1, 2, 3, 4, -5}) live.Run({x});
  }
  EXPECT_THAT(folder_.Names(),
              ElementsAre("a.b.json", "a.b_1.json", "a.b_2.json", "ranges", "ranges_1"));
  EXPECT_TRUE(InputIn(folder_ / "a.b_2.json") == HistogramOf({3, 4}));
  EXPECT_TRUE(InputIn(folder_ / "a.b.json") == HistogramOf({1, 2, 3, 4, -5}));
  EXPECT_EQ(folder_.Read("ranges_1"), "0,Negative,0,y,-4,-1\n1,Relu,0,y,0,0\n");
  EXPECT_EQ(folder_.Read("ranges"), "0,Negative,0,y,-4,5\n1,Relu,0,y,0,5\n");
}

TEST_F(Dumping, AnExplicitDumpSurvivesTheNet) {
  {
    LiveNet live(NegateThenRelu());
    const auto* observer = Attach<HistogramNetObserver>(live, folder_ / "x", 2);
    live.Run({-1, -3});
    observer->DumpHistogramFile();
    EXPECT_THAT(folder_.Read("x"), HasSubstr("y 1 3 2 1 1\n"));
  }
  EXPECT_THAT(folder_.Read("x"), HasSubstr("y 1 3 2 1 1\n"));
}

TEST_F(Dumping, ColumnMaxima) {
  {
    LiveNet live(NetFrom(R"(op { type: "Copy" input: "x" output: "y" })"));
    Attach<OutputColumnMaxHistogramNetObserver>(live, folder_ / "x", std::vector<std::string>{"y"},
                                                2);
    live.Run({1, -8, -3, 4}, {2, 2});
    live.Run({5, 0}, {1, 2});
    EXPECT_THAT(StderrOf([&] { ASSERT_TRUE(live.Run({1})); }), HasSubstr("not two-dimensional"));
  }
  EXPECT_EQ(folder_.Read("x"), "0 0 y 0 3 5 2 1 1\n0 0 y 1 0 8 2 1 1\n");
}

TEST_F(Dumping, OpFilterSelectsNetsAndMulNetsSplitsCopies) {
  for (const char* filter : {"Conv", "Relu", "Relu"}) {
    LiveNet live(NegateThenRelu());
    Attach<HistogramNetObserver>(live, folder_ / "x.hist", 4, -1, true, filter);
    live.Run({1, -1});
  }
  const auto tagged = MatchesRegex("x.hist.0x[0-9a-f]+");
  EXPECT_THAT(folder_.Names(), ElementsAre(tagged, tagged));
}

TEST_F(Dumping, APoolOfThreadsGivesOneExactDump) {
  constexpr int kThreads = 6;
  constexpr int kRuns = 40;
  std::latch attached(kThreads);
  std::vector<std::thread> pool;
  pool.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    pool.emplace_back([&, t] {
      LiveNet live(NegateThenRelu());
      const auto* observer = Attach<HistogramNetObserver>(live, folder_ / "pool.json", 16, 30);
      attached.arrive_and_wait();
      for (int run = 0; run < kRuns; ++run) {
        live.Run(Normals(700, 1, (t * kRuns) + run));
        if (run == 5 * t) observer->DumpHistogramFile();
      }
    });
  }
  for (std::thread& thread : pool) thread.join();
  Histogram expected;
  for (int seed = 0; seed < kThreads * kRuns; ++seed) expected.Add(Normals(700, 1, seed));
  EXPECT_TRUE(InputIn(folder_ / "pool.json") == expected);
  EXPECT_EQ(ReadDump(folder_ / "pool.json").runs, kThreads * kRuns);

  Histogram in_periods;
  for (int k = 1; k <= 8; ++k) in_periods.Merge(InputIn(folder_ / fmt::format("pool_{}.json", k)));
  EXPECT_TRUE(in_periods == expected);
}

TEST_F(Dumping, DifferentNetsNeverOverwriteEachOther) {
  const caffe2::NetDef other =
      NetFrom(R"(name: "other" op { type: "Abs" input: "x" output: "y" })");
  {
    LiveNet small(other);
    const auto* first = Attach<HistogramNetObserver>(small, folder_ / "x.json", 4, 1);
    small.Run({1});
    first->DumpHistogramFile();
    LiveNet large(NegateThenRelu());
    Attach<HistogramNetObserver>(large, folder_ / "./x.json", 4, 1);
    large.Run({2});
  }
  const std::vector<std::string> names = folder_.Names();
  ASSERT_THAT(names, ElementsAre("x.json", MatchesRegex("x.other-.*json"), "x_1.json",
                                 MatchesRegex("x_1.other-.*json")));
  EXPECT_EQ(InputIn(folder_ / names[0]).max(), 2);
  EXPECT_EQ(InputIn(folder_ / names[1]).max(), 1);

  LiveNet later(other);
  Observation seen = Observe(*later.net, {.path = folder_ / "x.json"});
  later.Run({3});
  seen.Detach();
  const std::string set = folder_.Names()[0].substr(0, std::string("x.earlier-1a2b3c4d").size());
  ASSERT_THAT(folder_.Names(), ElementsAre(set + ".json", set + names[1].substr(1), set + "_1.json",
                                           set + names[3].substr(1), "x.json"));
  EXPECT_EQ(InputIn(folder_ / (set + ".json")).max(), 2);
  EXPECT_EQ(InputIn(folder_ / "x.json").max(), 3);
}

TEST_F(Dumping, ModelsWithOtherWeightsGetOtherFiles) {
  for (Observation({.path = folder_ / "x.json"}).AttachToNewNets();
       const float weight : {2, 3, 2}) {
    LiveNet live(Linear());
    RunLinear(live, weight);
  }
  caffe2::ClearGlobalNetObservers();
  const std::vector<std::string> names = folder_.Names();
  ASSERT_THAT(names, ElementsAre("x.json", MatchesRegex("x.net-.*json")));
  EXPECT_TRUE(ReadDump(folder_ / names[0]).Find({"y", 1})->histogram == HistogramOf({2, 2}));
  EXPECT_TRUE(ReadDump(folder_ / names[1]).Find({"y", 1})->histogram == HistogramOf({3}));
}

TEST_F(Dumping, OnlyItsOwnSetMovesAsideAndTheNameKeepsItsPermissions) {
  const auto live_once = [&](const std::string& name) {
    LiveNet live(NegateThenRelu());
    Observe(*live.net, {.path = folder_ / name});
    live.Run({1});
  };
  live_once("x.json");
  live_once("x_1.json");
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder_ / "x.json", kPrivate);
  live_once("x.json");
  EXPECT_THAT(folder_.Names(), ElementsAre(MatchesRegex("x.earlier-.*"), "x.json", "x_1.json"));
  EXPECT_EQ(fs::status(folder_ / "x.json").permissions(), kPrivate);
}

TEST_F(Dumping, AttachingAgainContinuesTheSameFile) {
  LiveNet live(NegateThenRelu());
  Observation seen({.path = folder_ / "x.json"});
  for (const float x : {1, 2}) {
    seen.Attach(*live.net);
    live.Run({x});
    seen.Detach();
  }
  EXPECT_THAT(folder_.Names(), ElementsAre("x.json"));
  EXPECT_TRUE(InputIn(folder_ / "x.json") == HistogramOf({1, 2}));
}

TEST_F(Dumping, TheFileIsRefreshedAndAResetStillReachesIt) {
  LiveNet live(NegateThenRelu());
  Observation seen = Observe(*live.net, {.path = folder_ / "x.json", .refresh_seconds = 0.001});
  for (uint64_t runs = 1; runs <= 3; ++runs) {
    live.Run({1});
    while (!fs::exists(folder_ / "x.json") || ReadDump(folder_ / "x.json").runs != runs) {
      std::this_thread::yield();
    }
  }
  seen.Reset();
  seen.Detach();
  EXPECT_EQ(ReadDump(folder_ / "x.json").runs, 0);
}

TEST_F(Dumping, SubnetsAndInitNetsGetFilesOfTheirOwn) {
  Observation seen({.path = folder_ / "x.json"});
  seen.AttachToNewNets();
  LiveNet(NetFrom(R"(name: "init" op { type: "ConstantFill" output: "w" })")).net->Run();
  LiveNet live(NetFrom(R"(
    op { type: "ConstantFill" output: "zero" arg { name: "shape" ints: 1 } }
    op { type: "GT" input: ["x", "zero"] output: "go" }
    op { type: "If" input: "go"
         arg { name: "then_net" n { name: "then" op { type: "Sqr" input: "x" output: "y" } } }
         arg { name: "else_net" n { name: "else" op { type: "Abs" input: "x" output: "y" } } } }
    op { type: "While" input: "go"
         arg { name: "loop_net" n { name: "loop"
               op { type: "Floor" input: "x" output: "y" }
               op { type: "Scale" input: "y" output: "x" arg { name: "scale" f: 0.5 } }
               op { type: "GT" input: ["x", "zero"] output: "go" } } } })"));
  live.Run({3});
  live.Run({-2});
  seen.Detach();
  std::map<std::string, Dump> dumps;
  for (const std::string& name : folder_.Names()) {
    Dump dump = ReadDump(folder_ / name);
    EXPECT_EQ(name == "x.json", dump.net_name == "net");
    dumps[dump.net_name] = std::move(dump);
  }
  ASSERT_EQ(dumps.size(), 5);
  EXPECT_TRUE(dumps["then"].Find({"y", 1})->histogram == HistogramOf({9}));
  EXPECT_TRUE(dumps["else"].Find({"y", 1})->histogram == HistogramOf({2}));
  EXPECT_TRUE(dumps["loop"].Find({"y", 1})->histogram == HistogramOf({3, 1, 0}));
}

TEST_F(Dumping, AFailedWriteIsReportedAndItsDataKept) {
  LiveNet live(NegateThenRelu());
  Observation seen = Observe(*live.net, {.path = folder_ / "x.json", .dump_freq = 1});
  fs::create_directory(folder_ / "x_1.json");
  fs::create_directory(folder_ / "x.json");
  ASSERT_TRUE(live.Run({1}));
  EXPECT_ERROR(seen.WriteDump(), "x.json: Is a directory");
  EXPECT_THAT(seen.last_error(), HasSubstr("x_1.json"));
  fs::remove(folder_ / "x.json");
  ASSERT_TRUE(live.Run({2}));
  seen.Detach();
  EXPECT_TRUE(InputIn(folder_ / "x_2.json") == HistogramOf({1, 2}));
  EXPECT_TRUE(InputIn(folder_ / "x.json") == HistogramOf({1, 2}));
}

TEST_F(Dumping, NetsThatKeepEndingAreWrittenSoonAfter) {
  constexpr int kRuns = 200;
  Observation seen({.path = folder_ / "x.json"});
  seen.AttachToNewNets();
  for (uint64_t run = 1; run <= kRuns; ++run) {
    ASSERT_TRUE(LiveNet(NegateThenRelu()).Run({1, -2}));
    if (run > 3) continue;
    EXPECT_EQ(ReadDump(folder_ / "x.json").runs, run);
  }
  for (int tries = 0; tries < 1000 && ReadDump(folder_ / "x.json").runs < kRuns; ++tries)
    usleep(10'000);
  EXPECT_EQ(ReadDump(folder_ / "x.json").runs, kRuns);
  EXPECT_EQ(InputIn(folder_ / "x.json").count(), 2 * kRuns);
  seen.Detach();
}

TEST_F(Dumping, AStalledDiskNeitherStopsTheNetNorPilesUpPeriods) {
  constexpr int kRuns = 3000;
  ASSERT_EQ(mkfifo((folder_ / "x_1.json").c_str(), 0600), 0);  // Blocks until someone reads it.
  LiveNet live(NegateThenRelu());
  Observation seen = Observe(*live.net, {.path = folder_ / "x.json", .dump_freq = 1});
  const Values x = Normals(16);
  for (int run = 0; run < kRuns; ++run) ASSERT_TRUE(live.Run(x));
  EXPECT_EQ(seen.Snapshot().runs, kRuns);
  EXPECT_EQ(ReadDump(folder_ / "x_1.json").runs, 1);
  seen.Detach();
  EXPECT_LT(folder_.Names().size(), 500);  // 64 MB of waiting periods, at 160 KB each.
  EXPECT_EQ(InputIn(folder_ / "x.json").count(), kRuns * x.size());
}

}  // namespace
}  // namespace quantscope
