#include <limits>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

const Options one_rank{.ranks = 1};
const Options misused{.ranks = 1, .expect = Expectation{"usage"}};

RANK_TEST(Tensor, TakesItsDtypeFromItsValues, one_rank) {
  const Tensor tensor = self.tensor({1.5, 2.5, 3.5, 4.5}, {2, 2});

  EXPECT_EQ(tensor.dtype(), DType::float64);
  EXPECT_EQ(tensor.shape(), (Shape{2, 2}));
  EXPECT_EQ(tensor.nbytes(), 32);
  EXPECT_EQ(tensor.data<double>()[3], 4.5);
  EXPECT_EQ(self.tensor(std::vector{true, false}, {2}).dtype(), DType::boolean);
  EXPECT_EQ(self.tensor<float>({1}, {}).shape(), Shape{});
}

RANK_TEST(Tensor, KeepsSixtyFourBitIntegersExact, one_rank) {
  constexpr std::uint64_t odd = std::numeric_limits<std::uint64_t>::max() - 2;
  EXPECT_EQ(self.full({}, odd, DType::uint64).add(1).to_vector<std::uint64_t>()[0], odd + 1);
}

RANK_TEST(Tensor, ViewsShareMemoryAndClonesDoNot, one_rank) {
  Tensor whole = self.tensor(counting(6), {3, 2}).set_label("weights");
  const Tensor copy = whole.clone();

  whole.narrow(1, 2).reshape({-1}).narrow(1, 2).fill(-1);

  EXPECT_EQ(ints_of(whole), (Ints{0, 1, 2, -1, -1, 5}));
  EXPECT_EQ(ints_of(copy), counting(6));
  EXPECT_EQ(whole.narrow(3, 0).label(), "weights");
}

RANK_TEST(Tensor, AViewKeepsItsMemoryAlive, one_rank) {
  const Tensor view = self.tensor(counting(4), {4}).narrow(2, 2);
  EXPECT_EQ(ints_of(view), (Ints{2, 3}));
}

RANK_TEST(Tensor, ArithmeticWorksInPlaceAndRoundsToTheDtype, one_rank) {
  const Tensor tensor = self.tensor({1.0F, 2.0F}, {2});
  tensor.add(tensor).mul(self.tensor({10.0F, 100.0F}, {2})).add(0.5);

  EXPECT_EQ(floats_of(tensor), (Floats{20.5, 400.5}));
  EXPECT_EQ(floats_of(self.full({}, 256, DType::bfloat16).add(1)), Floats{256});
  // As in PyTorch, the scalar is not rounded to float16 first, where it would be infinite.
  EXPECT_EQ(floats_of(self.full({}, 0.25, DType::float16).mul(131072)), Floats{32768});
}

RANK_TEST(Tensor, CallsOnBorrowedMemoryWriteToIt) {
  std::array<float, 2> gradient{1, 2};
  self.world().all_reduce(self.borrow(gradient.data(), {2}, DType::float32));
  EXPECT_EQ(gradient[1], 2 * self.size());
}

RANK_TEST(Tensor, AMetaTensorHasASizeButNoValues, misused) {
  const Tensor vast = self.meta({1'000'000, 1'000'000}, DType::bfloat16).fill(1);

  EXPECT_EQ(vast.to(DType::float32).narrow(5, 10).nbytes(), 40'000'000);
  EXPECT_EQ(vast.data(), nullptr);
  EXPECT_ERROR(floats_of(vast), UsageError, "expected a tensor with values, got a meta tensor");
  EXPECT_ERROR(self.zeros({1}).copy_from(self.meta({1})), UsageError, "got a meta tensor");
}

RANK_TEST(Tensor, BadShapesAreRefused, misused) {
  constexpr std::int64_t huge = std::int64_t{1} << 31U;
  EXPECT_ERROR(self.zeros({2, -1}), UsageError,
               "zeros: expected lengths of 0 or more, got the shape [2, -1]");
  EXPECT_ERROR(self.meta({huge, huge}), UsageError, "overflows");
  EXPECT_ERROR(self.zeros({huge, huge / 4}), UsageError,
               "cannot allocate 4611686018427387904 bytes");
  EXPECT_ERROR(self.tensor({1, 2, 3}, {2}), UsageError,
               "expected 2 values for the shape [2], got 3");
  EXPECT_ERROR(self.zeros({4}).narrow(3, 2), UsageError, "within 4 rows, got begin 3 and length 2");
  EXPECT_ERROR(self.zeros({4}).reshape({3, -1}), UsageError,
               "expected a shape of 4 elements, got [3, -1]");
  EXPECT_ERROR(self.zeros({4}).add(self.zeros({2, 2})), UsageError,
               "an operand of shape [4], got [2, 2]");
}

RANK_TEST(Tensor, BadValuesAndMemoryAreRefused, misused) {
  alignas(8) std::array<char, 16> memory{};
  const Tensor tensor = self.zeros({4});
  EXPECT_ERROR(self.full({1}, 128, DType::int8), UsageError,
               "full: expected a value that int8 can hold, got 128");
  EXPECT_ERROR(self.zeros({1}, DType::int64).mul(0.5), UsageError, "int64 can hold, got 0.5");
  EXPECT_ERROR(tensor.data<int>(), UsageError, "expected a tensor of int32, got float32");
  EXPECT_ERROR(tensor.narrow(0, 2).add(tensor.narrow(1, 2)), UsageError, "they overlap");
  EXPECT_ERROR(self.borrow(nullptr, {1}, DType::int8), UsageError, "got a null pointer");
  EXPECT_ERROR(self.borrow(&memory[1], {1}, DType::float32), UsageError, "aligned to 4 bytes");
}

RANK_TEST(Flatten, UnflattenGivesViewsOfTheOriginalShapes, one_rank) {
  const std::vector<Tensor> tensors{self.tensor(counting(4), {2, 2}), self.zeros({0}, DType::int32),
                                    self.tensor({4}, {})};

  const Tensor flat = flatten(tensors);
  const std::vector<Tensor> views = unflatten(flat.mul(2), tensors);

  EXPECT_EQ(ints_of(flat), (Ints{0, 2, 4, 6, 8}));
  EXPECT_EQ(views[0].shape(), (Shape{2, 2}));
  EXPECT_EQ(views[2].data<int>(), flat.data<int>() + 4);
  EXPECT_EQ(ints_of(tensors[2]), Ints{4});
}

RANK_TEST(Flatten, RefusesListsThatDoNotFit, misused) {
  EXPECT_ERROR(flatten({}), UsageError, "flatten: expected 1 tensor or more, got an empty list");
  EXPECT_ERROR(flatten({self.zeros({1}), self.zeros({1}, DType::int8)}), UsageError,
               "to be float32, got int8");
  EXPECT_ERROR(unflatten(self.zeros({3}), {self.zeros({2})}), UsageError, "of 2 elements, got 3");
}

TEST(SplitOffsets, TurnRowsIntoElements) {
  using Counts = std::vector<std::int64_t>;
  EXPECT_EQ(split_offsets({4, 5}, {1, 0, 3}, 3).offsets, (Counts{0, 5, 5}));
  EXPECT_EQ(split_offsets({4, 5}, {1, 0, 3}, 3).lengths, (Counts{5, 0, 15}));
  EXPECT_EQ(split_offsets({4, 5}, {}, 2).offsets, (Counts{0, 10}));
  EXPECT_ERROR(split_offsets({4}, {}, 0), UsageError,
               "split_offsets: expected 1 part or more, got 0");
}

}  // namespace
}  // namespace ranksim::tests
