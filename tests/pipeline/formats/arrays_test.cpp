#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

TEST(Arrays, OfWholeNumbersAreLabelsEvenAsFloats) {
  const Scratch folder;
  folder.write("x.npy", npy_of(DataType::kUint8, {4}, Bytes(4)));
  const auto target_of = [&](const std::vector<float>& values, const DatasetOptions& options = {}) {
    folder.write("y.npy", npy_of(DataType::kFloat32, {4}, values));
    return open_dataset(folder.path(), options)->spec().target.type;
  };
  EXPECT_EQ(target_of({0, 1, 0.5, 1}), DataType::kFloat32);
  EXPECT_EQ(target_of({10, 20, 30, 40}), DataType::kFloat32);
  EXPECT_EQ(target_of({0, 2, 0, 1}, {.float_targets = true}), DataType::kFloat32);
  EXPECT_THAT(all_labels(*open_dataset(folder.path())), ElementsAre(0, 2, 0, 1));
}

TEST(Arrays, PairWithTheirTargetsAndTheirTestSet) {
  for (const Words& names : {Words{"train/inputs.npy", "train/targets.npy", "val/inputs.npy", "val/targets.npy"},
                             Words{"X_train.npy", "y_train.npy", "X_test.npy", "y_test.npy"}}) {
    const Scratch folder;
    put_file(folder, names[0], npy_of(DataType::kUint8, {2, 1, 2, 3}, Bytes{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}));
    put_file(folder, names[1], npy_of(DataType::kUint8, {2}, Bytes{4, 1}));
    put_file(folder, names[2], npy_of(DataType::kUint8, {1, 1, 2, 3}, Bytes(6)));
    put_file(folder, names[3], npy_of(DataType::kInt64, {1}, Integers{2}));
    for (const fs::path& path : {folder.path(), folder.path() / names[0]}) {
      EXPECT_THAT(all_labels(*open_dataset(path)), ElementsAre(4, 1));
      EXPECT_EQ(open_dataset(path)->spec().classes, 5);
      EXPECT_THAT(all_labels(*open_test_dataset(path)), ElementsAre(2));
    }
    EXPECT_THAT(read_sample(*open_dataset(folder.path(), {.transform = "flip:1"}), 0).first,
                ElementsAre(3, 2, 1, 6, 5, 4));
    folder.write(names[1], npy_of(DataType::kInt64, {2}, Integers{0, -1}));
    EXPECT_THAT(problems_of(folder.path()), ElementsAre(HasSubstr("has label -1")));
    folder.write(names[1], npy_of(DataType::kInt64, {1}, Integers{0}));
    EXPECT_THAT(refusal_of(folder.path()), AllOf(HasSubstr("2 samples"), HasSubstr("1 targets")));
    fs::remove(folder.path() / names[1]);
    if (names[0].ends_with("inputs.npy")) {
      EXPECT_THAT(refusal_of(folder.path()), HasSubstr("no targets.npy beside"));
    }
  }
}

TEST(Arrays, NameTheFaultInABadFile) {
  const Scratch folder;
  const auto with_header = [&](const std::string& text) {
    return folder.write("a.npy", "\x93NUMPY\1\0"s + static_cast<char>(text.size()) + '\0' + text + "\0\0\xc0\x7f"s);
  };
  const auto refusal = [&](const std::string& type, const std::string& shape) {
    return refusal_of(with_header("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}"));
  };
  EXPECT_THAT(problems_of(with_header(R"({"shape":(1L,1L),"fortran_order":True,"descr":"=f4"})")),
              ElementsAre(HasSubstr("NaN")));
  EXPECT_THAT(refusal("'|O'", "(1,)"), HasSubstr("a.npy: it holds pickled"));
  EXPECT_THAT(refusal("[('a', '<f4')]", "(1,)"), HasSubstr("records"));
  EXPECT_THAT(refusal("'<c8'", "(1,)"), HasSubstr("the type '<c8'"));
  EXPECT_THAT(refusal("'<f4'", "(1000000000000, 1000)"), HasSubstr("is truncated"));
  EXPECT_THAT(refusal("'<f4'", "(4611686018427387904, 4)"), HasSubstr("no usable data"));
  EXPECT_THAT(refusal("'<f4'", "(-1,)"), HasSubstr("its shape has '-1'"));
  const std::string whole = npy_of(DataType::kUint8, {3}, Bytes{1, 2, 3});
  for (std::size_t bytes = 6; bytes < whole.size(); ++bytes)
    EXPECT_THAT(refusal_of(folder.write("a.npy", whole.substr(0, bytes))), HasSubstr("truncated"));
  EXPECT_THAT(refusal_of(folder.write("a.npz", "PK\3\4")), HasSubstr("a.npz is truncated"));
  EXPECT_THAT(refusal_of(folder.write("a.npy", whole), {.transform = "flip"}), HasSubstr("takes images of bytes"));
}

TEST(Arrays, AreReadFromNumPysArchives) {
  const Scratch folder;
  const auto archive = [&](const char* kind) { return folder.write("set.npz", from_hex(oracle()["archives"][kind])); };
  for (const char* kind : {"plain", "compressed"}) {
    for (const auto& path : {archive(kind), folder.path()}) {
      EXPECT_THAT(all_labels(*open_dataset(path)), ElementsAre(0, 1, 2, 0, 1, 2));
      EXPECT_THAT(read_sample(*open_dataset(path), 5).first, ElementsAre(20, 21, 22, 23));
      EXPECT_THAT(all_labels(*open_test_dataset(path)), ElementsAre(0, 1));
    }
  }
  EXPECT_THAT(refusal_of(archive("unnamed")),
              AllOf(HasSubstr("arr_0.npy, arr_1.npy"), HasSubstr("--input and --target")));
  EXPECT_THAT(all_labels(*open_dataset(archive("unnamed"), {.input = "arr_0", .target = "arr_1"})),
              ElementsAre(0, 1, 2, 0, 1, 2));
  const Scratch apart;
  apart.write("train-imgs.npz", from_hex(oracle()["archives"]["only x"]));
  apart.write("train-labels.npz", from_hex(oracle()["archives"]["only y"]));
  EXPECT_THAT(all_labels(*open_dataset(apart.path())), ElementsAre(0, 1, 2, 0, 1, 2));
  std::string damaged = from_hex(oracle()["archives"]["plain"]);
  damaged[damaged.find("\x14\x15\x16")] = 0;
  EXPECT_THAT(refusal_of(folder.write("set.npz", damaged)), HasSubstr("x_train.npy in "));
}

TEST(Arrays, HaveNumPysValues) {
  const Scratch folder;
  for (const nlohmann::json& array : oracle()["arrays"]) {
    const auto data = open_dataset(folder.write("any name", from_hex(array["file"])));
    Shape shape = data->spec().input.shape;
    shape.insert(shape.begin(), data->size());
    ASSERT_EQ(shape, array["shape"].get<Shape>());
    std::vector<float> values;
    const auto append = [&](const auto& more) { values.insert(values.end(), more.begin(), more.end()); };
    for (std::size_t index = 0; index < data->size(); ++index) {
      if (data->spec().input.type == DataType::kUint8) append(read_sample(*data, index).first);
      if (data->spec().input.type == DataType::kInt64) append(read_sample<std::int64_t>(*data, index).first);
      if (data->spec().input.type == DataType::kFloat32) append(read_sample<float>(*data, index).first);
    }
    EXPECT_EQ(values, array["values"].get<std::vector<float>>());
  }
}

}  // namespace
}  // namespace ringside::test
