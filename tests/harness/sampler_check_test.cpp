#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

constexpr SamplerOptions in_order{.shuffle = false};

/// Three epochs, with a barrier after each.
Program epochs_of(
    const std::function<DistributedSampler(Rank&)>& make,
    const std::function<bool(Rank&)>& sets_epoch = [](Rank&) { return true; }) {
  return [=](Rank& self) {
    DistributedSampler sampler = make(self);
    for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
      if (sets_epoch(self)) sampler.set_epoch(epoch);
      sampler.indices();
      self.world().barrier();
    }
  };
}

Program epochs_of(std::int64_t size, SamplerOptions options) {
  return epochs_of([=](Rank&) { return DistributedSampler(size, options); });
}

TEST(SamplerCheck, IsSilentWhereEverySampleIsServedOnce) {
  expect_none({.ranks = 4}, epochs_of(12, {}));
  expect_none({.ranks = 4}, epochs_of(12, in_order));
  expect_none({.ranks = 4}, epochs_of(0, {}));
  expect_none({.ranks = 4}, epochs_of(10, {.pad = false, .contiguous = true}));
  expect_none({.ranks = 4}, epochs_of(2, {.pad = false}));
}

TEST(SamplerCheck, AllowsRanksThatReadTheSameDataOrTheirOwn) {
  expect_none({.ranks = 6},
              epochs_of([](Rank& self) { return DistributedSampler(12, 2, self.rank() / 3); }));
  expect_none({.ranks = 4}, epochs_of([](Rank& self) {
                const auto job = static_cast<std::uint64_t>(self.rank() / 2);
                return DistributedSampler(12, 2, self.rank() % 2, {.seed = job});
              }));
}

TEST(SamplerCheck, AllowsSeveralSamplersAndASecondLookOnOneRank) {
  expect_none({.ranks = 4}, [](Rank& self) {
    DistributedSampler images(12);
    DistributedSampler labels(12);
    for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
      images.set_epoch(epoch);
      labels.set_epoch(epoch);
      if (self.rank() == 0) images.indices();
      if (self.rank() == 0) DistributedSampler(7, 1, 0, in_order).indices();
      images.indices();
      labels.indices();
    }
  });
}

TEST(SamplerCheck, AllowsSeedsAndEpochsThatComeToOneOrder) {
  expect_none({}, [](Rank& self) {
    DistributedSampler sampler(12, {.seed = self.rank() == 0 ? 1U : 0U});
    sampler.set_epoch(self.rank() == 0 ? 0 : 1);
    sampler.indices();
  });
}

TEST(SamplerCheck, NamesThePaddingAndTheRanksThatDoNotMaskIt) {
  EXPECT_TRUE(contains(expect_only({.ranks = 4}, epochs_of(10, {}), "sampler", {2, 3}),
                       "samples 1 and 4 were served twice"));
  EXPECT_TRUE(
      contains(expect_only({.ranks = 8}, epochs_of(3, in_order), "sampler", {3, 4, 5, 6, 7}),
               "samples 0, 1 and 2 were served more than once"));
  const Program half_masked = [](Rank& self) {
    const DistributedSampler sampler(10, in_order);
    sampler.indices();
    if (self.rank() != 3) sampler.padding();
  };
  EXPECT_TRUE(contains(expect_only({.ranks = 4}, half_masked, "sampler", {3}), "sample 1 was"));
}

TEST(SamplerCheck, NamesWhatDropLastLeavesOutOfEveryEpoch) {
  const SamplerOptions dropping{.shuffle = false, .drop_last = true};
  EXPECT_TRUE(contains(expect_only({.ranks = 4}, epochs_of(10, dropping), "sampler", {}),
                       "samples 8 and 9 were never served, because drop_last"));
  expect_none({.ranks = 4}, epochs_of(102, {.drop_last = true}));
  expect_none({.ranks = 4}, [&](Rank&) {
    const DistributedSampler sampler(10, dropping);
    sampler.indices();
    sampler.dropped();
  });
}

TEST(SamplerCheck, CountsWhatASeedForEachRankRepeatsAndLoses) {
  // Seed 0 gives 4 1 7 5 3 9 0 8 6 2, and seed 42 gives 2 6 1 8 4 5 0 9 3 7.
  const std::string text =
      expect_only({}, epochs_of([](Rank& self) {
                    return DistributedSampler(10, {.seed = self.rank() == 0 ? 0U : 42U});
                  }),
                  "sampler", {0, 1});
  EXPECT_TRUE(
      contains(text, "samples 6 and 7 were served more than once, and samples 1 and 2 were never"));
  EXPECT_TRUE(contains(text, "seed 0 on rank 0; seed 42 on rank 1"));
}

TEST(SamplerCheck, BlamesTheRankWhoseSizeOrEpochDiffers) {
  const Program sizes =
      epochs_of([](Rank& self) { return DistributedSampler(self.rank() == 2 ? 8 : 12, in_order); });
  EXPECT_TRUE(contains(expect_only({.ranks = 4}, sizes, "sampler", {2}),
                       "sample 10 was never served, because the ranks' samplers differ\n"
                       "    size 8 on rank 2; size 12 on ranks 0-1, 3"));
  const Program one_sets = epochs_of([](Rank&) { return DistributedSampler(40); },
                                     [](Rank& self) { return self.rank() == 0; });
  EXPECT_TRUE(contains(expect_only({.ranks = 4}, one_sets, "sampler", {0}),
                       "epoch 0 on ranks 1-3; epoch 1 on rank 0"));
}

TEST(SamplerCheck, SeesThatSetEpochWasForgotten) {
  const auto never = [](Rank&) { return false; };
  const Program shuffled = epochs_of([](Rank&) { return DistributedSampler(12); }, never);
  EXPECT_TRUE(contains(expect_only({}, shuffled, "sampler", {0, 1}), "was still at epoch 0"));
  expect_none({}, epochs_of([](Rank&) { return DistributedSampler(12, in_order); }, never));
}

TEST(SamplerCheck, FailsARepeatedOrderOrAnOverlapButNotPadding) {
  const auto usual = [](Rank&) { return DistributedSampler(12); };
  const auto own_seed = [](Rank& self) {
    return DistributedSampler(12, {.seed = self.rank() == 0 ? 0U : 42U});
  };
  EXPECT_FALSE(run({}, epochs_of(usual, [](Rank&) { return false; })).passed());
  EXPECT_FALSE(run({}, epochs_of(own_seed)).passed());
  EXPECT_TRUE(run({.ranks = 4}, epochs_of(10, {})).passed());
}

TEST(SamplerCheck, BlamesTheRankThatSkipsAnEpoch) {
  for (const std::uint64_t skipped : {0U, 2U}) {
    const Program program = [&](Rank& self) {
      DistributedSampler sampler(100);
      for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
        sampler.set_epoch(epoch);
        if (self.rank() != 2 || epoch != skipped) sampler.indices();
      }
    };
    EXPECT_TRUE(contains(expect_only({.ranks = 4}, program, "sampler", {2}), "took share 2"));
  }
}

TEST(SamplerCheck, SeesTheLocalRankPassedForTheRank) {
  const Program program = epochs_of(
      [](Rank& self) { return DistributedSampler(8, self.size(), self.local_rank(), in_order); });
  const std::string text =
      expect_only({.ranks = 4, .cluster = {.ranks_per_host = 2}}, program, "sampler", {0, 1, 2, 3});
  EXPECT_TRUE(
      contains(text, "samples 2, 3, 6 and 7 were never served, because no rank took shares 2-3"));
  EXPECT_TRUE(contains(text, "ranks 0, 2 all took share 0"));
}

TEST(SamplerCheck, SeesAnEvaluationOnOneRankWithTheSamplerOfAll) {
  const Program program = [](Rank& self) {
    if (self.rank() == 0) DistributedSampler(1000, in_order).indices();
  };
  EXPECT_TRUE(contains(expect_only({.ranks = 4}, program, "sampler", {0}),
                       "750 samples (1, 2, 3, 5, 6, 7, ...) were never served"));
}

TEST(SamplerCheck, SeesAShareThatMoreRanksTakeThanTheOthers) {
  const Program program =
      epochs_of([](Rank& self) { return DistributedSampler(12, 2, self.rank() % 2); });
  EXPECT_TRUE(contains(expect_only({.ranks = 3}, program, "sampler", {0, 2}),
                       "served more often than the rest"));
}

TEST(SamplerCheck, DoesNotCountWhatALostRankNeverGotTo) {
  expect_only({.ranks = 4, .faults = {Fault::crash(1).before_call(1)}},
              [](Rank& self) {
                self.world().barrier_async().done();
                DistributedSampler(12).indices();
                self.world().barrier();
              },
              "rank_lost", {1});
}

TEST(SamplerCheck, AllowsAnEpochToBeginAgainAfterAnError) {
  expect_none({.ranks = 3, .timeout = 1s, .faults = {Fault::reset(0, 1)}}, [](Rank& self) {
    for (bool is_done = false; !is_done;) {
      DistributedSampler(12).indices();
      try {
        self.world().barrier();
        is_done = true;
      } catch (const CommError&) {
        self.regroup();
      }
    }
  });
}

TEST(SamplerCheck, TellsApartSamplersThatAreMadeAtOneLine) {
  const auto make = [] { return DistributedSampler(12); };
  expect_none({}, [&](Rank&) {
    DistributedSampler images = make();
    images.indices();
    DistributedSampler labels = make();
    labels.indices();
  });
  const Program anew_for_each_epoch = [&](Rank&) {
    for (int epoch = 0; epoch < 2; ++epoch) make().indices();
  };
  EXPECT_TRUE(contains(expect_only({}, anew_for_each_epoch, "sampler", {0, 1}), "still at epoch"));
}

/// An epoch whose barrier fails is begun again, after a regroup.
Program recovering_epochs(bool renews_sampler) {
  return [=](Rank& self) {
    DistributedSampler sampler(12);
    for (std::uint64_t epoch = 0; epoch < 6;) {
      try {
        self.compute(self.rank() == static_cast<int>(epoch % 2) ? 1ms : 0ms);
        sampler.set_epoch(epoch);
        sampler.indices();
        self.world().barrier();
        ++epoch;
      } catch (const CommError&) {
        self.regroup();
        if (renews_sampler) sampler = DistributedSampler(12);
      }
    }
  };
}

TEST(SamplerCheck, SeesASamplerThatStillDealsToALostRank) {
  const Options options{.ranks = 4, .timeout = 1s, .faults = {Fault::crash(3).before_call(2)}};
  EXPECT_TRUE(contains(expect_only(options, recovering_epochs(false), "sampler", {0, 1, 2}),
                       "no rank took share 3"));
  expect_none(options, recovering_epochs(true));
}

TEST(SamplerCheck, DoesNotCompareWhatTwoFailuresLeftOver) {
  expect_none({.timeout = 1s}, [](Rank& self) {
    DistributedSampler sampler(12);
    for (int epoch = 0; epoch < 2; ++epoch) {
      sampler.set_epoch(static_cast<std::uint64_t>(epoch));
      if (self.rank() == epoch) sampler.indices();
      self.regroup();
      sampler.indices();
    }
  });
}

TEST(SamplerCheck, ExplainsAHangByUnevenSharesAndCanBeDropped) {
  const Program call_per_sample = [](Rank& self) {
    const DistributedSampler sampler(5, {.pad = false});
    for (std::size_t left = sampler.indices().size(); left > 0; --left) self.world().barrier();
  };
  EXPECT_TRUE(contains(run({}, call_per_sample).to_text(),
                       "before that, a sampler without padding served shares of 3 and of 2"));
  expect_none({.ranks = 4, .checks = {.drop = {"sampler"}}}, epochs_of(10, {}));
}

}  // namespace
}  // namespace ranksim::tests
