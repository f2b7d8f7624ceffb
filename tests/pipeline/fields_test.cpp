#include <ringside/loader.hpp>

#include "tests/pipeline/samples.hpp"
#include "tests/support/ragged.hpp"

namespace ringside::test {
namespace {

template <class Value = std::int64_t>
std::vector<Value> field_of(const Batch& batch, const char* name, std::size_t first, std::size_t count) {
  const auto* values = static_cast<const Value*>(batch.field(name));
  return {values + first, values + first + count};
}

/// One field of all the samples, in order.
template <class Value = std::int64_t>
std::vector<Value> whole_field(const std::shared_ptr<const Dataset>& data, const char* name, std::size_t count) {
  Device device = Device::cpu();
  Loader loader(device, data, {.shuffle = false});
  const Batch& batch = loader.next();
  device.compute().synchronize();
  return field_of<Value>(batch, name, 0, count);
}

TEST(Fields, ArePaddedAfreshInEverySlotAndComeWithTheirLengths) {
  Device device = Device::cpu();
  Loader loader(device, std::make_shared<Ragged>(23), {.global_batch = 4, .workers = 3, .depth = 2});
  for (int number = 0; number < 20; ++number) {
    const Batch& batch = loader.next();
    device.compute().synchronize();
    for (std::size_t place = 0; place < batch.size; ++place) {
      const std::int64_t index = field_of(batch, "index", place, 1)[0];
      const std::size_t length = Ragged::length_of(index);
      Integers tokens(5);
      Integers targets(5, kIgnoredTarget);
      std::vector<float> pairs(2 * length, 0.5F);
      pairs.resize(10);
      for (std::size_t at = 0; at < length; ++at) {
        tokens[at] = index + static_cast<std::int64_t>(at);
        targets[at] = tokens[at] % 3;
      }
      EXPECT_EQ(field_of(batch, "input", 5 * place, 5), tokens);
      EXPECT_EQ(field_of(batch, "target", 5 * place, 5), targets);
      EXPECT_EQ(field_of<float>(batch, "pairs", 10 * place, 10), pairs);
      for (const char* name : {"input.length", "target.length", "pairs.length"})
        EXPECT_THAT(field_of(batch, name, place, 1), ElementsAre(length));
    }
    EXPECT_THAT(error_of([&] { static_cast<void>(batch.field("mask")); }),
                HasSubstr("no field 'mask', but only input, target, pairs"));
  }
}

TEST(Fields, GoIntoTheCallersMemoryWhereLaterBatchesLeaveThem) {
  Device device = Device::cpu();
  const LoaderOptions options{.global_batch = 4, .depth = 2};
  Loader lender(device, std::make_shared<Ragged>(23), options);
  Loader loader(device, std::make_shared<Ragged>(23), options);
  std::vector<std::vector<std::byte>> kept;
  std::vector<std::vector<std::byte>> expected;
  for (int number = 0; number < 14; ++number) {
    std::vector<void*> places;
    for (const FieldSpec& field : loader.spec().fields())
      places.push_back(kept.emplace_back(loader.next_size() * field.tensor.bytes()).data());
    EXPECT_EQ(loader.next({places}).field("pairs"), places[2]);
    const Batch& lent = lender.next();
    device.compute().synchronize();
    for (const FieldSpec& field : loader.spec().fields())
      expected.push_back(field_of<std::byte>(lent, field.name.c_str(), 0, lent.size * field.tensor.bytes()));
  }
  EXPECT_EQ(kept, expected);
  const std::vector<void*> too_few(2);
  EXPECT_THAT(error_of<InputError>([&] { loader.next({too_few}); }), HasSubstr("memory was given for 2"));
}

TEST(Fields, BeyondTheirBoundAreDamageAndNeverCutShort) {
  const auto data = std::make_shared<Ragged>(8);
  data->too_long = 2;
  Device device = Device::cpu();
  EXPECT_THAT(error_of<InputError>([&] { Loader(device, data).next(); }),
              HasSubstr("'pairs' has a length of 6, and the bound is 5"));
  EXPECT_THAT(Loader(device, data, {.shuffle = false, .max_skipped = 1}).next().replaced.size(), 1);
  EXPECT_THAT(error_of<InputError>([] { static_cast<void>(SampleSpec{.varying = {"input"}}.fields()); }),
              HasSubstr("needs a bound"));
}

TEST(Fields, ComeFromArraysInEachSplit) {
  const Scratch folder;
  for (const std::string split : {"train", "test"}) {
    const std::int64_t first = split == "train" ? 10 : 20;
    folder.write("ids_" + split + ".npy", npy_of(DataType::kInt64, {2, 2}, Integers{1, 2, 3, 4}));
    folder.write("Mask_" + split + ".npy", npy_of(DataType::kInt64, {2}, Integers{first, first + 1}));
    folder.write("x_" + split + ".npy", npy_of(DataType::kFloat32, {2}, std::vector<float>{0.5, NAN}));
    folder.write("y_" + split + ".npy", npy_of(DataType::kInt64, {2}, Integers{1, 0}));
  }
  const DatasetOptions options{.input = "ids", .extra_inputs = {"mask", "x"}};
  EXPECT_THAT(whole_field(open_dataset(folder.path(), options), "mask", 2), ElementsAre(10, 11));
  EXPECT_THAT(whole_field(open_test_dataset(folder.path(), options), "mask", 2), ElementsAre(20, 21));
  EXPECT_THAT(whole_field(open_dataset(folder.path(), options), "target", 2), ElementsAre(1, 0));
  EXPECT_THAT(problems_of(folder.path(), options), ElementsAre(HasSubstr("NaN")));
  const std::uint64_t fingerprint = open_dataset(folder.path(), options)->fingerprint();
  folder.write("Mask_train.npy", npy_of(DataType::kInt64, {2}, Integers{0, 0}));
  EXPECT_NE(open_dataset(folder.path(), options)->fingerprint(), fingerprint);

  EXPECT_THAT(refusal_of(folder.path(), {.input = "ids", .extra_inputs = {"other"}}),
              HasSubstr("--input other is no array"));
  EXPECT_THAT(refusal_of(folder.path(), {.input = "ids", .extra_inputs = {"x", "x"}}),
              HasSubstr("two fields have the name"));
  EXPECT_THAT(refusal_of(folder.path(), {.input = "ids", .pad_to = {{"ids", 4}}}),
              HasSubstr("--pad is for tables and the npy fields of shards"));
  folder.write("Mask_train.npy", npy_of(DataType::kInt64, {3}, Integers{0, 0, 0}));
  EXPECT_THAT(refusal_of(folder.path(), options), HasSubstr("mask has 3 samples, and the input has 2"));
}

TEST(Fields, ThatVaryMayBeEmpty) {
  const Scratch folder;
  const auto shard = folder.write("a.tar", tar_of({{"a.npy", npy_of(DataType::kFloat32, {0}, Bytes{})},
                                                   {"b.npy", npy_of(DataType::kInt64, {1, 2}, Integers{4, 5})}}));
  const auto data = open_dataset(shard, {.input = "npy", .pad_to = {{"npy", 2}}});
  EXPECT_THAT(whole_field(data, "input", 8), ElementsAre(0, 0, 0, 0, 4, 5, 0, 0));
  EXPECT_THAT(whole_field(data, "input.length", 2), ElementsAre(0, 1));
}

TEST(Fields, ThatARandomCropWouldLeaveBehindAreRefusedAsTargetsAndWarnedOfAsInputs) {
  const Scratch folder;
  const std::string planes = npy_of(DataType::kUint8, {2, 2, 2}, Bytes(8));
  for (const char* name : {"x.npy", "mask.npy"}) folder.write(name, planes);
  folder.write("y.npy", npy_of(DataType::kInt64, {2}, Integers{0, 1}));
  EXPECT_THAT(refusal_of(folder.path(), {.transform = "flip", .input = "x", .target = "mask"}),
              HasSubstr("leaves the field target"));
  EXPECT_THAT(open_dataset(folder.path(), {.transform = "normalize", .input = "x", .target = "mask"})->warnings(),
              IsEmpty());
  EXPECT_THAT(open_dataset(folder.path(), {.transform = "flip", .input = "x", .extra_inputs = {"mask"}})->warnings(),
              ElementsAre(HasSubstr("leaves the field mask")));
}

TEST(ClassNames, GiveFoldersTheirLabelsInAnyOrder) {
  const Scratch folder;
  put_file(folder, "ant/1.png", flat_image('a'));
  put_file(folder, "bee/1.png", flat_image('b'));
  Words names{"ant", "bee", "cat"};
  do {
    const auto data = open_dataset(folder.path(), {.class_names = names});
    for (std::size_t index = 0; index < 2; ++index) {
      const auto [pixels, label] = read_sample(*data, index);
      EXPECT_EQ(names.at(label[0]).front(), pixels[0]);
    }
  } while (std::ranges::next_permutation(names).found);
  EXPECT_THAT(refusal_of(folder.path(), {.class_names = {"ant", "cat"}}),
              HasSubstr("bee is not one of the model's classes"));
  EXPECT_THAT(refusal_of(folder.path(), {.class_names = {"ant", "bee", "ant"}}),
              HasSubstr("several classes called ant"));
}

TEST(Fields, ComeFromAShardsMembersThroughTheCommands) {
  const Scratch folder;
  const auto shard = put_file(folder, "data/a.tar",
                              tar_of({{"a.ids.npy", npy_of(DataType::kInt64, {2}, Integers{7, 8})},
                                      {"a.tags.npy", npy_of(DataType::kUint8, {2}, Bytes{1, 0})},
                                      {"a.json", R"({"source": 4})"},
                                      {"a.png", flat_image(9)},
                                      {"b.png", flat_image(3)},
                                      {"b.json", R"({"source": 5})"},
                                      {"b.tags.npy", npy_of(DataType::kUint8, {3}, Bytes{0, 0, 1})},
                                      {"b.ids.npy", npy_of(DataType::kInt64, {3}, Integers{4, 5, 6})}}));
  const Words fields{shard,     "--input",     "ids.npy",  "--input",  "png",
                     "--input", "json:source", "--target", "tags.npy", "--json"};
  const Words padded = fields + Words{"--pad", "ids.npy=3", "--pad", "tags.npy=4"};
  const auto checked = run_command(ringside() + Words{"data", "check"} + padded).json();
  Words names;
  for (const auto& field : checked["fields"]) names.push_back(field["name"].get<std::string>() + field["shape"].dump());
  EXPECT_THAT(names,
              ElementsAre("input[3]", "target[4]", "png[3,2,2]", "json:source[]", "input.length[]", "target.length[]"));
  EXPECT_THAT(checked["left_out"], IsEmpty());

  const auto files =
      run_command(ringside() + Words{"data", "dump", "--out", folder.path() / "seen"} + padded).json()["files"];
  const auto ends_with = [&](int field, const std::string& bytes) {
    return read_file(files[field].get<std::string>()).ends_with(bytes);
  };
  EXPECT_TRUE(ends_with(0, bytes_of(Integers{7, 8, 0, 4, 5, 6})));
  EXPECT_TRUE(ends_with(1, bytes_of(Integers{1, 0, -100, -100, 0, 0, 1, -100})));
  EXPECT_TRUE(ends_with(2, std::string(12, 9) + std::string(12, 3)));
  EXPECT_TRUE(ends_with(3, bytes_of(Integers{4, 5})));
  EXPECT_TRUE(ends_with(4, bytes_of(Integers{2, 3})));
  EXPECT_EQ(run_command(ringside() + Words{"bench", "loader", "--seconds", "0.01", "--data"} + padded).status, 0);

  EXPECT_THAT(run_command(ringside() + Words{"data", "check"} + fields).out,
              HasSubstr("if its length varies, see --pad"));
  EXPECT_THAT(run_command(ringside() + Words{"data", "check"} + padded + Words{"--pad", "ids.npy=2"}).out,
              HasSubstr("a.tar: its field 'input' has a length of 3, and the bound is 2"));
  EXPECT_THAT(run_command(ringside() + Words{"data", "check"} + padded + Words{"--pad", "id=2"}).err,
              HasSubstr("--pad id is not a field"));
  EXPECT_THAT(run_command(ringside() + Words{"train", "--vocabulary", "2", "--data"} + padded).err,
              HasSubstr("would ignore png"));
}

}  // namespace
}  // namespace ringside::test
