// The ranks' collectives, in a job that one thread simulates.

#include "runtime/mesh/scripts/Flights.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>

namespace headrace::scripts {
namespace {

using Floats = std::vector<float>;
using PatternKind = Pattern::Kind;

/// As strict as MPI may be: a send lasts until its receive has been posted.
class SimulatedJob {
public:
  struct Rank : Wire {
    Rank(SimulatedJob &job, int64_t number)
        : job(job), number(number), group{job.all, size_t(number)}, flights(*this, job.hosts) {}

    void send(size_t lane, int64_t device, uint64_t tag, std::span<const char> data) override {
      ++messages;
      bytes += std::ssize(data);
      bytesOffHost += job.hosts[device] != job.hosts[number] ? std::ssize(data) : 0;
      job.post({number, device, tag},
               {const_cast<char *>(data.data()), data.size(), &pending[lane], true});
    }
    void receive(size_t lane, int64_t device, uint64_t tag, std::span<char> data) override {
      job.post({device, number, tag}, {data.data(), data.size(), &pending[lane], false});
    }
    bool isDone(size_t lane) override { return pending[lane] == 0; }

    Pattern &add(PatternKind kind, std::vector<Box> sources, std::vector<Box> targets) {
      size_t reduced = kind == PatternKind::AllReduce || kind == PatternKind::ReduceScatter;
      std::vector combiners(reduced * targets.size(), combinerOf(Function::Add, DType::Float32));
      return patterns.emplace_back(kind, &group, std::move(sources), std::move(targets), combiners);
    }

    SimulatedJob &job;
    int64_t number;
    Group group;
    Flights flights;
    std::deque<Pattern> patterns;
    std::map<size_t, int> pending; ///< By lane.
    int64_t messages = 0, bytes = 0, bytesOffHost = 0;
  };

  explicit SimulatedJob(size_t size) : SimulatedJob(std::vector<int>(size)) {}
  explicit SimulatedJob(std::vector<int> hosts) : hosts(std::move(hosts)), all(this->hosts.size()) {
    std::iota(all.begin(), all.end(), 0);
    for (int64_t number : all)
      ranks.emplace_back(*this, number);
  }

  /// Starts all patterns at once, and lets ranks take turns in a random order until they have
  /// ended.
  void run() {
    std::vector<Rank *> busy;
    for (Rank &rank : ranks) {
      for (uint64_t number = 0; const Pattern &pattern : rank.patterns)
        rank.flights.start(pattern, number++);
      busy.push_back(&rank);
    }
    std::mt19937 random(1);
    for (int idleTurns = 0; !busy.empty();
         idleTurns = std::exchange(posts, 0) ? 0 : idleTurns + 1) {
      ASSERT_LT(idleTurns, 3) << "the ranks wait for each other";
      std::ranges::shuffle(busy, random);
      std::erase_if(busy,
                    [](Rank *rank) { return rank->flights.advance(), rank->flights.isIdle(); });
    }
    EXPECT_TRUE(unmatched.empty());
  }

  int64_t most(int64_t Rank::*count) const {
    return (*std::ranges::max_element(ranks, {}, count)).*count;
  }

  std::vector<int> hosts;
  std::vector<int64_t> all;
  std::deque<Rank> ranks;

private:
  using Route = std::tuple<int64_t, int64_t, uint64_t>;
  struct End {
    char *data;
    size_t size;
    int *pending;
    bool isSend;
  };

  void post(const Route &route, const End &end) {
    ++posts;
    auto other = unmatched.lower_bound(route);
    if (other == unmatched.end() || other->first != route || other->second.isSend == end.isSend) {
      ++*end.pending;
      unmatched.emplace(route, end);
      return;
    }
    ASSERT_EQ(end.size, other->second.size);
    std::copy_n((end.isSend ? end : other->second).data, end.size,
                (end.isSend ? other->second : end).data);
    --*other->second.pending;
    unmatched.erase(other);
  }

  std::multimap<Route, End> unmatched;
  int64_t posts = 0;
};

using SimulatedRank = SimulatedJob::Rank;

Box boxOver(std::span<const float> numbers) {
  return Box::of(numbers.data(), numbers.size_bytes());
}

/// Each rank's numbers are a window of one list, so that large jobs are cheap to set up.
std::span<const float> numbersOf(int64_t rank, size_t count) {
  static const Floats noise = [] {
    Floats numbers(1 << 20);
    for (uint32_t state = 1; float &number : std::span(numbers.data(), numbers.size()))
      number = float(int32_t(state = state * 1664525 + 1013904223)) / 1e9F;
    return numbers;
  }();
  return std::span(noise).subspan(rank, count);
}

/// What threads would get.
Floats sumOf(size_t ranks, size_t count) {
  std::vector<Box> parts;
  for (size_t rank = 0; rank < ranks; ++rank)
    parts.push_back(boxOver(numbersOf(rank, count)));
  Floats sum(count);
  combine(combinerOf(Function::Add, DType::Float32), parts, boxOver(sum));
  return sum;
}

bool haveSameBits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && (a.empty() || !std::memcmp(a.data(), b.data(), a.size_bytes()));
}

/// The operands are consecutive stretches of each rank's numbers.
std::vector<Floats> addAllReduce(SimulatedJob &job, const std::vector<size_t> &counts) {
  size_t total = std::reduce(counts.begin(), counts.end());
  std::vector results(job.ranks.size(), Floats(total));
  for (SimulatedRank &rank : job.ranks) {
    std::vector<Box> sources, targets;
    for (size_t begin = 0; size_t count : counts) {
      sources.push_back(boxOver(numbersOf(rank.number, total).subspan(begin, count)));
      targets.push_back(boxOver(std::span(results[rank.number]).subspan(begin, count)));
      begin += count;
    }
    rank.add(PatternKind::AllReduce, sources, targets);
  }
  return results;
}

void expectSums(const std::vector<Floats> &results) {
  Floats wanted = sumOf(results.size(), results[0].size());
  for (const Floats &result : results)
    ASSERT_TRUE(haveSameBits(result, wanted)) << results.size() << " ranks, " << wanted.size();
}

/// Where halves are uneven, a rank may send this much more than the least that it could.
constexpr double mostOverhead = 1.25;

int64_t levelsOf(size_t ranks) { return std::bit_width(ranks - 1); }

constexpr std::array<size_t, 10> jobSizes = {1, 2, 3, 4, 5, 7, 12, 31, 32, 33};

TEST(Scripts, ASmallAllReduceOrABarrierTakesAMessageOrTwoForEachLevel) {
  for (size_t ranks : {1, 2, 3, 6, 7, 31, 32, 1000, 1024}) {
    SimulatedJob job(ranks);
    std::vector<Floats> results = addAllReduce(job, {3, 0, 10});
    for (SimulatedRank &rank : job.ranks)
      rank.add(PatternKind::Barrier, {}, {});
    job.run();
    expectSums(results);
    EXPECT_GE(job.most(&SimulatedRank::messages), 2 * levelsOf(ranks));
    EXPECT_LE(job.most(&SimulatedRank::messages),
              (std::has_single_bit(ranks) ? 2 : 4) * levelsOf(ranks));
  }
}

TEST(Scripts, ALargeAllReduceSendsAboutTwiceItsBytes) {
  for (size_t ranks : {2, 3, 5, 7, 12, 31, 32, 100, 1024}) {
    SimulatedJob job(ranks);
    std::vector<Floats> results = addAllReduce(job, {8195});
    job.run();
    expectSums(results);
    double least = 2.0 * 8195 * sizeof(float) * double(ranks - 1) / double(ranks);
    EXPECT_LE(job.most(&SimulatedRank::bytes), least * mostOverhead) << ranks;
    EXPECT_LE(job.most(&SimulatedRank::messages), 6 * levelsOf(ranks)) << ranks;
  }
}

TEST(Scripts, ManyAllReducesOverlapInBoundedMemory) {
  for (size_t ranks : {2, 3}) {
    SimulatedJob job(ranks);
    std::vector<std::vector<Floats>> all;
    for (size_t flight = 0; flight < 5; ++flight)
      all.push_back(
          addAllReduce(job, {7, 700'001, 30'000, 30'001, 0, 30'002, 30'003, 30'004, 40'000}));
    job.run();
    for (const std::vector<Floats> &results : all)
      expectSums(results);
    EXPECT_LE(job.ranks[0].flights.stagingBytes(),
              (Flights::mostLanes + Flights::lanesPerFlight) * 2 * passBytes);
  }
}

TEST(Scripts, OnlyTheTopLevelsLeaveAHost) {
  // Three hosts of four ranks, which a launcher has dealt out in turn.
  SimulatedJob job({0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2});
  std::vector<Floats> results = addAllReduce(job, {12'000});
  job.run();
  Floats wanted = sumOf(12, 12'000);
  EXPECT_NEAR(results[0].back(), wanted.back(), 1e-5);
  for (const Floats &result : results)
    EXPECT_TRUE(haveSameBits(result, results[0]));
  // A host must send two thirds of the vector twice, and its ranks share that.
  EXPECT_LE(job.most(&SimulatedRank::bytesOffHost), 48'000.0 * 4 / 3 / 4 * mostOverhead);
}

/// Block `member` of the columns of a matrix with two rows. The last blocks are short or empty.
Box columnsOf(std::span<const float> matrix, size_t member, size_t members) {
  int64_t columns = matrix.size() / 2, block = (columns + members - 1) / members;
  int64_t first = std::min<int64_t>(block * member, columns),
          count = std::min(block, columns - first);
  if (count == 0)
    return {};
  return {boxOver(matrix.subspan(first)).data, count * 4, {2, 1, 1}, {columns * 4}};
}

std::vector<Box> allColumnsOf(std::span<const float> matrix, size_t members) {
  std::vector<Box> boxes;
  for (size_t member = 0; member < members; ++member)
    boxes.push_back(columnsOf(matrix, member, members));
  return boxes;
}

void checkScatterAndGather(size_t ranks, size_t count) {
  std::vector scattered(ranks, Floats(count)), gathered = scattered;
  SimulatedJob scatter(ranks), gather(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) {
    Box own = columnsOf(scattered[rank], rank, ranks);
    scatter.ranks[rank].add(PatternKind::ReduceScatter, allColumnsOf(numbersOf(rank, count), ranks),
                            {own});
    gather.ranks[rank].add(PatternKind::AllGather, {own}, allColumnsOf(gathered[rank], ranks));
  }
  for (SimulatedJob *job : {&scatter, &gather}) {
    job->run();
    int64_t passes = count * 4 / passBytes + 1;
    EXPECT_LE(job->most(&SimulatedRank::messages), 3 * levelsOf(ranks) * passes) << ranks;
    EXPECT_LE(job->most(&SimulatedRank::bytes), (count * 4 + ranks * 16) * mostOverhead) << ranks;
  }
  expectSums(gathered);
}

TEST(Scripts, AReduceScatterAndAnAllGatherMakeAnAllReduce) {
  for (size_t ranks : jobSizes)
    for (size_t count : {0, 10, 5002})
      checkScatterAndGather(ranks, count);
  checkScatterAndGather(2, 700'002);
  checkScatterAndGather(5, 700'002);
  checkScatterAndGather(300, 2400);
}

TEST(Scripts, ABroadcastTakesTwoMessagesFromAnyRank) {
  for (auto [ranks, count] :
       {std::pair{1, 5}, {2, 0}, {3, 300'000}, {6, 300'000}, {31, 5}, {1024, 5}}) {
    SimulatedJob job(ranks);
    std::vector results(ranks, Floats(count));
    for (SimulatedRank &rank : job.ranks)
      rank.add(PatternKind::Broadcast, {rank.number == 0 ? boxOver(numbersOf(0, count)) : Box()},
               {boxOver(results[rank.number])});
    job.run();
    for (const Floats &result : results)
      ASSERT_TRUE(haveSameBits(result, numbersOf(0, count)));
    EXPECT_LE(job.most(&SimulatedRank::messages), 2 * (count * 4 / passBytes + 1));
  }
}

TEST(Scripts, AnExchangeStagesOnlyAPartOfLargeBoxes) {
  for (auto [ranks, count] : {std::pair{size_t{1}, 4}, {3, 900'000}, {20, 40}}) {
    SimulatedJob job(ranks);
    std::vector results(ranks, Floats(count));
    // Each rank sends blocks of columns, and the odd ones receive them as dense blocks of rows.
    auto targetOf = [&](size_t rank, size_t member) {
      Box box = columnsOf(results[rank], member, ranks);
      if (rank % 2 == 1)
        box = {boxOver(results[rank]).data + member * box.bytes(), box.run, box.counts, {box.run}};
      return box;
    };
    for (SimulatedRank &rank : job.ranks) {
      Pattern &pattern =
          rank.add(PatternKind::Exchange, allColumnsOf(numbersOf(rank.number, count), ranks), {});
      for (size_t member = 0; member < ranks; ++member)
        pattern.targets.push_back(targetOf(rank.number, member));
    }
    job.run();
    for (size_t rank = 0; rank < ranks; ++rank) {
      EXPECT_LE(job.ranks[rank].flights.stagingBytes(), 2 * passBytes);
      for (size_t member = 0; member < ranks; ++member) {
        Floats got(count / ranks), wanted = got;
        targetOf(rank, member).read(0, got.size() * 4, boxOver(got).data);
        columnsOf(numbersOf(member, count), rank, ranks)
            .read(0, got.size() * 4, boxOver(wanted).data);
        ASSERT_TRUE(haveSameBits(got, wanted)) << member << " to " << rank;
      }
    }
  }
}

} // namespace
} // namespace headrace::scripts
