#include "quant/dump_file.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <cfloat>
#include <csignal>
#include <numeric>

#include "quant/json_format.h"
#include "quant/linear_bins.h"
#include "tests/support/files.h"
#include "tests/support/values.h"

namespace quantscope {
namespace {

using testing::ElementsAre;

Dump DumpOf(const std::vector<std::pair<std::string, Values>>& outputs) {
  Dump dump{.net_name = "net", .fingerprint = "f", .runs = 1};
  for (const auto& [blob, values] : outputs) {
    dump.tensors.push_back(
        {{blob, 1}, static_cast<int>(dump.tensors.size()), "Op", 0, HistogramOf(values)});
  }
  return dump;
}

std::string Qparams(const std::string& text) {
  const Dump dump = ParseDump(text, "f");
  return FormatQparams(dump, ChooseAll(dump, {Method::kMinMax}));
}

TEST(Json, VersionOneKeepsOpening) {
  const std::string stored =
      R"({"format":"quantscope-histograms","version":1,"net":"n","fingerprint":"f","runs":2,"ranges_only":false,"tensors":[
{"blob":"x","write":0,"op_index":-1,"op_type":"","output_index":0,"histogram":{"count":4,"zeros":1,"nan":1,"inf":0,"min":-0.5,"max":2,"positive":{"low":1065353216,"high":1073741824,"counts":[1,-4095,1]},"negative":{"low":1056964608,"high":1056964608,"counts":[1]}}}
]}
)";
  const Dump dump = ParseDump(stored, "f");
  EXPECT_TRUE(dump.Find({"x", 0})->histogram == HistogramOf({1, 2, 0, -0.5F, kNan}));
  EXPECT_TRUE(dump.run_set.empty());
  EXPECT_THAT(FormatJson(dump), testing::EndsWith(stored.substr(stored.find("\"tensors\""))));
}

TEST(Json, RoundTripsEverything) {
  Dump dump =
      DumpOf({{"a\"\n\xFF", Normals(5000)}, {"b", {}}, {"c", {kInf, FLT_MAX, FLT_TRUE_MIN}}});
  dump.tensors[0].channels = {HistogramOf({1}), {}};
  dump.tensors[1].histogram.AddRepeated(-1e300, uint64_t{1} << 63);
  dump.tensors[1].histogram.AddRepeated(1e20, 1);
  dump.tensors[2].integral = true;
  dump.run_set = RunSet::Observed(UINT64_MAX, 5, uint64_t{1} << 63);
  dump.run_set.Add(RunSet::OfData(7, 2, 4));
  const Dump read = ParseDump(FormatJson(dump), "f");
  ASSERT_TRUE(read.SameNet(dump));
  EXPECT_EQ(read.run_set, dump.run_set);
  EXPECT_TRUE(read.tensors[2].integral && !read.tensors[1].integral);
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_TRUE(read.tensors[i].histogram == dump.tensors[i].histogram);
    EXPECT_TRUE(read.tensors[i].channels == dump.tensors[i].channels);
  }
}

TEST(Json, EveryTruncationIsRefusedWithALine) {
  const std::string whole = FormatJson(DumpOf({{"a", {1, 2}}, {"b", {-3}}}));
  for (size_t size = 1; size + 1 < whole.size(); ++size) {
    EXPECT_THAT(ErrorOf([&] { ParseDump(whole.substr(0, size), "cut"); }),
                testing::ContainsRegex("^cut:[1-4]: "))
        << size;
  }
  EXPECT_ERROR(ParseDump(whole + whole, "f"), "more text follows");
}

TEST(Json, FalseClaimsAreRefused) {
  const std::string whole = FormatJson(DumpOf({{"a", {1, 2}}}));
  const auto with = [&](const std::string& from, const std::string& to) {
    return ParseDump(std::string(whole).replace(whole.find(from), from.size(), to), "f");
  };
  EXPECT_ERROR(with("-4095", "-99999999999"), "f:2: a histogram has more than 8192 bins");
  EXPECT_ERROR(with("-4095", "-4094"), "where its extent needs");
  EXPECT_ERROR(with("\"count\":2", "\"count\":3"), "add up to 2");
  EXPECT_ERROR(with("\"max\":2", "\"max\":7"), "disagrees");
  EXPECT_ERROR(with("\"version\":2", "\"version\":3"), "version 3");
  const auto holding = [&](const std::string& entries) { return with("[]", "[" + entries + "]"); };
  const std::string data = R"({"data":"00000000000000ab","of":2,"shards":)";
  EXPECT_EQ(holding(data + "[[1,2]]}").run_set, RunSet::OfData(0xAB, 1, 2));
  EXPECT_ERROR(holding(data + "[[1,3]]}"), "f:1: there is no shard 2 of 2");
  EXPECT_ERROR(holding(data + "[[1,0]]}"), "out of order");
  EXPECT_ERROR(holding(data + "[[1]]}"), "pairs of whole numbers");
  EXPECT_ERROR(holding(data + "[[0,1]]}," + data + "[[0,1]]}"), "repeats shard 0 of 2");
  EXPECT_ERROR(holding(R"({"observation":"xyz","runs":[]})"), "16 hex digits");
}

TEST(Text, LinesAreTheOriginalFormat) {
  Dump dump = DumpOf({{"y", {0, 0.1F, 0.1F, 0.9F}}, {"never", {}}, {"flat", {2, 2}}});
  dump.tensors.insert(dump.tensors.begin(), {.key = {"input", 0}});
  EXPECT_EQ(FormatText(dump, {3}),
            "0 Op 0 y 0 0.9 3 3 0 1\n"
            "1 Op 0 never 3.40282e+38 -3.40282e+38 3 0 0 0\n"
            "2 Op 0 flat 2 2 3 2 0 0\n");
  dump.ranges_only = true;
  EXPECT_THAT(FormatText(dump, {.delimiter = ","}), testing::StartsWith("0,Op,0,y,0,0.9\n"));
}

TEST(Text, LinearBinsFollowTheRawValuesAndAddUp) {
  const Values values = Clamped(Normals(200000), -1, kInf);
  const LinearBins bins = ToLinearBins(HistogramOf(values), 100);
  std::vector<double> exact(100);
  for (const float value : values) {
    ++exact[std::min(99, static_cast<int>(100 * (value - bins.min) / (bins.max - bins.min)))];
  }
  for (int i = 0; i < 100; ++i) EXPECT_NEAR(bins.counts[i], exact[i], 25) << i;
  EXPECT_EQ(std::reduce(bins.counts.begin(), bins.counts.end()), values.size());
}

TEST(Text, KeepsNamesRangesCountsAndNearlyTheChoice) {
  Dump dump;
  for (const char* name :
       {"a b", "gpu_0/x:0", "größe", "1,5", "50%20", "%", "", "x 1 2", "\"q\"\t\n"}) {
    dump = DumpOf({{name, Normals(50000)}, {"huge", {-FLT_MAX, FLT_MAX}}});
    for (const char* delimiter : {" ", ",", ":", ", "}) {
      const Dump read = ParseDump(FormatText(dump, {.delimiter = delimiter}), "f");
      for (size_t i = 0; i < 2; ++i) {
        const Histogram& before = dump.tensors[i].histogram;
        const Histogram& after = read.tensors[i].histogram;
        ASSERT_EQ(read.tensors[i].key, dump.tensors[i].key);
        ASSERT_EQ(std::tuple(after.min(), after.max(), after.count()),
                  std::tuple(before.min(), before.max(), before.count()));
      }
    }
  }
  const Histogram& exact = dump.tensors[0].histogram;
  const QuantParams from_text = Choose(ParseDump(FormatText(dump), "f").tensors[0].histogram);
  EXPECT_LT(MeasureDistortion(exact, from_text).mean_squared_error,
            1.02 * MeasureDistortion(exact, Choose(exact)).mean_squared_error);
}

TEST(Text, NoNameIsAFormulaInASpreadsheet) {
  for (const std::string name : {"=1+1", "+a", "-a", "@SUM(A1)"}) {
    const std::string text = FormatText(DumpOf({{name, {1, 2}}}), {2, ","});
    EXPECT_THAT(text, testing::StartsWith("0,Op,0,%"));
    EXPECT_EQ(ParseDump(text, "f").tensors[0].key.blob, name);
  }
}

TEST(Text, SpikesAtTheEndsStayOnThem) {
  const Dump dump = DumpOf({{"y", Clamped(Normals(50000, 6), 0, 6)}});
  const Histogram read = ParseDump(FormatText(dump), "f").tensors[0].histogram;
  EXPECT_EQ(read.Quantile(0.45), 0);
  EXPECT_EQ(read.Quantile(0.9), 6);
}

TEST(Text, ANonFiniteEndGivesZeroPointZeroAndLeavesLaterLinesAlone) {
  for (const std::string bins : {"", " 2 1 1"}) {
    for (const char* range : {"inf 1", "-inf 1", "nan 1", "-nan 1", "-1 inf", "NaN -Infinity",
                              "3.40282e+38 -3.40282e+38"}) {
      EXPECT_EQ(Qparams(fmt::format("0 A 0 x {1}{0}\n1 B 0 y -255 0{0}\n", bins, range)),
                "0 A 0 x 0 25.5 0.1 0 8\n1 B 0 y -255 0 1 255 8\n");
    }
  }
  EXPECT_EQ(Qparams("0 A 0 x -3.40282e+38 1 2 1 1"), "0 A 0 x 0 25.5 0.1 0 8\n");
}

TEST(Text, ReadsFilesAsPeopleSaveThem) {
  const std::string clean = Qparams("0 A 0 x -1 2 2 3 4\n1 B 0 x 0 5 2 1 1\n");
  for (const char* saved : {
           "0,A,0,x,-1,2,2,3,4\n1,B,0,x,0,5,2,1,1",
           "0E+00,A,0.0,x,-1.0,2.0,2.0,3.0,4E+00\n1.0,B,0,x,0,5,2,1,1",
           "0\tA\t0\tx\t-1\t2\t2\t3\t4\r\n1\tB\t0\tx\t0\t5\t2\t1\t1\r\n",
           "\xEF\xBB\xBF\n0 A 0 x -1 2 2 3 4\n \n\n1  B 0 x 0 5E0 2 1 1 \n",
           "Ranges of 2 January\r0; A; 0; x; -1; 2; 2; 3; 4;;\r;;;\r1; B; 0; x; 0; +5; 2; 1; 1\r",
           "op,type,out,blob,min,max,n,c0,c1\n\"0\",\"A\",0,\"x\",-1,2,2,3,4\n1,B,0,x,0,5,2,1,1\n",
       }) {
    EXPECT_EQ(Qparams(saved), clean) << saved;
  }
  const Dump old = ParseDump("0 0 x -1 2\n1 0 x 0 5\n2 0 raw name 0 1\n", "f");
  EXPECT_EQ(old.Find({"x", 2})->histogram.max(), 5);
  EXPECT_NE(old.Find({"raw name", 1}), nullptr);
  EXPECT_EQ(ParseDump("0 A 0 conv 1 -1 2 2 3 4", "f").tensors[0].key.blob, "conv 1");
}

TEST(Text, FaultsNameTheLine) {
  const std::string first = "0 A 0 x -1 2 2 3 4\n\n";
  EXPECT_ERROR(ParseDump(first + "1 B 0 y 0 5 2 1", "f"),
               "f:3: the line announces 2 bins and holds 1");
  EXPECT_ERROR(ParseDump(first + "1 B 0 y 0 5", "f"), "f:3: the line has no bins");
  EXPECT_ERROR(ParseDump(first + "1 B 0", "f"), "f:3: the line has 3 fields");
  EXPECT_ERROR(ParseDump(first + "1 B 0 y 0 5 2 1 -1", "f"), "f:3: expected a count");
  EXPECT_ERROR(ParseDump(first + "1 B 0 y 0 5 99999999999 1", "f"), "allowed are 1 to 1048576");
  EXPECT_ERROR(ParseDump(first + "1 B 0 y 5 0 1 1", "f"), "f:3: the min 5 is above");
  EXPECT_ERROR(ParseDump(first + first, "f"), "f:3: operator 0 output 0 is out of order");
  EXPECT_ERROR(ParseDump("0;A;0;x;-1,5;2,5", "f"), "f:1: expected the min, found '-1,5'");
  EXPECT_ERROR(ParseDump(std::string("\xFF\xFE\x30\0", 4), "f"), "UTF-16");
  EXPECT_ERROR(ParseDump(std::string(33 << 20, '1'), "f"), "longer than the limit");
  EXPECT_ERROR(ParseDump("n/a,A,0,x,-1,2\n1,B,0,y,0,1", "f"), "f:1: expected an operator index");
  EXPECT_ERROR(ParseDump("0,A,0,x,,2,1,1", "f"), "f:1: field 5 is empty");
  EXPECT_ERROR(ParseDump("", "f"), "f:1: no line");
}

TEST(Dump, MergesExactlyAndOnlyItsOwnNet) {
  Dump sum = DumpOf({{"a", {1, 2}}, {"b", {3}}});
  sum.Merge(DumpOf({{"a", {-9}}, {"b", {}}}));
  EXPECT_TRUE(sum.tensors[0].histogram == HistogramOf({2, -9, 1}));
  EXPECT_EQ(sum.runs, 2);
  const std::string before = FormatJson(sum);
  EXPECT_ERROR(sum.Merge(DumpOf({{"a", {1}}, {"c", {1}}})), "another net");
  EXPECT_EQ(FormatJson(sum), before);
}

TEST(Dump, WarningsNameTheTensor) {
  EXPECT_THAT(
      DumpOf({{"fine", {1, 2}}, {"a", {}}, {"b", {0, 0}}, {"c", {1, 2, kNan, kInf, kInf}}})
          .Warnings(),
      ElementsAre("Histogram of a is empty", "Histogram of b has an empty range: min 0 and max 0",
                  "Histogram of c leaves out 1 NaN and 2 inf values"));
}

TEST(Dump, ManyWarningsOfOneKindShareALineAndBookkeepingHasNone) {
  Dump dump = DumpOf(
      {{"a", {}}, {"b", {}}, {"c", {}}, {"d", {}}, {"mask", {}}, {"size", {2}}, {"dropped", {0}}});
  dump.tensors[4].op_type = dump.tensors[6].op_type = "Dropout";
  dump.tensors[4].output_index = 1;
  dump.tensors[5].integral = true;
  EXPECT_THAT(dump.Warnings(),
              ElementsAre("Histograms of 4 tensors are empty: a, b, c, d",
                          "Histogram of dropped has an empty range: min 0 and max 0"));
}

// A limit on file size kills the process in the middle of a write or, with its signal ignored,
// fails the write as a full disk does.
void WritePastSizeLimit(const std::filesystem::path& path, bool survive) {
  if (survive) std::signal(SIGXFSZ, SIG_IGN);
  const rlimit no_core{0, 0};
  const rlimit size{1000, 1000};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_FSIZE, &size);
  fmt::print(stderr, "{}", ErrorOf([&] { WriteDump(DumpOf({{"a", Normals(9000)}}), path); }));
  std::_Exit(0);
}

TEST(FileDeathTest, AFullDiskOrAKillLeavesThePreviousFileWhole) {
  const ScratchFolder folder;
  WriteFile(folder / "x.json", "previous");
  EXPECT_EXIT(WritePastSizeLimit(folder / "x.json", true), testing::ExitedWithCode(0),
              "cannot write");
  EXPECT_THAT(folder.Names(), ElementsAre("x.json"));
  EXPECT_EXIT(WritePastSizeLimit(folder / "x.json", false), testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(folder.Read("x.json"), "previous");
}

TEST(File, WritesThroughLinksAndKeepsPermissions) {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  WriteFile(folder / "real", "old");
  fs::permissions(folder / "real", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", folder / "link");
  WriteFile(folder / "link", "new");
  EXPECT_EQ(folder.Read("real"), "new");
  EXPECT_EQ(fs::status(folder / "real").permissions() & fs::perms::others_read, fs::perms::none);
  EXPECT_ERROR(CheckWritable(folder / "no/such"), "No such file");
  EXPECT_ERROR(ReadFile(folder / "real", 2), "larger than the limit");
}

}  // namespace
}  // namespace quantscope
