#include <numeric>

#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "platform/storage/safetensors.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

using Shapes = std::map<std::string, std::vector<std::size_t>>;

/// Each tensor's values count up from `first`.
std::string safetensors_of(const Shapes& shapes, float first = 1) {
  std::vector<NamedTensor> tensors;
  std::string data;
  for (const auto& [name, shape] : shapes) {
    std::vector<float> values(tensors.emplace_back(NamedTensor{name, {.shape = shape}}).spec.elements());
    std::iota(values.begin(), values.end(), first);
    data.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
  return storage::safetensors_header(tensors) + data;
}

/// Those of an MLP of widths 3, 2 and 4, but for the changes. An empty shape removes a tensor.
Shapes mlp_shapes(Shapes changes = {}) {
  changes.insert(
      {{"layers.0.weight", {2, 3}}, {"layers.0.bias", {2}}, {"layers.1.weight", {4, 2}}, {"layers.1.bias", {4}}});
  std::erase_if(changes, [](const auto& entry) { return entry.second.empty(); });
  return changes;
}

void with_trainer(Model& model, const std::function<void(Trainer&, Loader&)>& use) {
  run_ranks({}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(8, 3, 4), {.global_batch = 4});
    Trainer trainer(context, model, Sgd{});
    trainer.prepare(loader);
    use(trainer, loader);
  });
}

TEST(Weights, ReachEveryRankAndOnlyAHeadOfAnotherSizeIsReplaced) {
  const Scratch folder;
  const Shapes other_head = mlp_shapes({{"layers.1.weight", {7, 2}}, {"layers.1.bias", {7}}});
  const Shapes no_head = mlp_shapes({{"layers.1.weight", {}}, {"layers.1.bias", {}}});
  for (const Shapes& shapes : {mlp_shapes(), other_head, no_head}) {
    const Weights weights(folder.write("w.safetensors", safetensors_of(shapes)));
    run_ranks({.ranks = 3}, [&](Context& context) {
      Loader loader(context.device(), std::make_shared<Rows>(8, 3, 4), {.shard = context.shard()});
      Mlp model({3, 2, 4});
      Trainer trainer(context, model, Sgd{}, {.groups = {{.pattern = "layers.0.bias", .frozen = true}}});
      EXPECT_THAT(error_of<InputError>([&] { trainer.load_weights(weights); }), HasSubstr("call prepare first"));
      trainer.prepare(loader);
      const std::vector<float> fresh = trainer.weights(3);
      const LoadedWeights outcome = trainer.load_weights(weights);
      EXPECT_THAT(trainer.weights(0), ElementsAre(1, 2, 3, 4, 5, 6));
      EXPECT_THAT(trainer.weights(1), ElementsAre(1, 2));
      const bool fits = shapes == mlp_shapes();
      EXPECT_EQ(trainer.weights(3), fits ? (std::vector<float>{1, 2, 3, 4}) : fresh);
      EXPECT_EQ(outcome.replaced, fits ? Words() : (Words{"layers.1.weight", "layers.1.bias"}));
      EXPECT_EQ(outcome.loaded.size(), fits ? 4 : 2);
    });
  }
}

TEST(Weights, ThatDoNotFitAreAnErrorAndChangeNothing) {
  const Scratch folder;
  const std::vector<std::pair<std::string, std::string>> cases{
      {safetensors_of(mlp_shapes({{"layers.0.bias", {}}})), "they have no layers.0.bias"},
      {safetensors_of(mlp_shapes({{"layers.1.bias", {}}})), "they have no layers.1.bias"},
      {safetensors_of(mlp_shapes({{"more", {1}}})), "they have more, which the model lacks"},
      {safetensors_of(mlp_shapes({{"layers.0.weight", {3, 2}}})), "is F32 [3, 2], and the model's is F32 [2, 3]"},
      {safetensors_of(mlp_shapes({{"layers.1.weight", {7, 5}}, {"layers.1.bias", {7}}})),
       "layers.1.weight is F32 [7, 5]"},
      {safetensors_of(mlp_shapes(), NAN), "has a value that is NaN"}};
  for (const auto& one : cases) {
    Mlp model({3, 2, 4});
    with_trainer(model, [&](Trainer& trainer, Loader&) {
      const std::vector<float> before = trainer.weights(0);
      EXPECT_THAT(error_of<InputError>([&] { trainer.load_weights(Weights(folder.write("w", one.first))); }),
                  HasSubstr(one.second));
      EXPECT_EQ(trainer.weights(0), before);
    });
  }
}

TEST(Weights, SayWhatIsWrongWithAPath) {
  const Scratch folder;
  const auto refusal = [](const std::filesystem::path& path) {
    return error_of<InputError>([&] { const Weights weights(path); });
  };
  EXPECT_THAT(refusal("timm/resnet18.a1_in1k"), HasSubstr("hf download timm/resnet18.a1_in1k"));
  EXPECT_THAT(refusal(folder.path()), HasSubstr("has no model.safetensors"));
  EXPECT_THAT(refusal(folder.write("pytorch_model.bin", "PK")), HasSubstr("is a pickle"));
  EXPECT_THAT(refusal(folder.path()), HasSubstr("is a pickle"));
  EXPECT_THAT(refusal(folder.write("a.safetensors", "version https://git-lfs.github.com/spec/v1")),
              HasSubstr("git lfs pull"));
  const std::string sound = safetensors_of(mlp_shapes());
  EXPECT_THAT(refusal(folder.write("b.safetensors", sound.substr(0, sound.size() - 1))), HasSubstr("b.safetensors: "));
  EXPECT_THAT(refusal(folder.path()), HasSubstr("several safetensors files"));
  EXPECT_THAT(refusal(folder.write("empty", safetensors_of({}))), HasSubstr("holds no tensors"));
  folder.write("model.safetensors", sound);
  for (const char* config : {"", "[1]", "{\"a\": "}) {
    folder.write("config.json", config);
    EXPECT_THAT(refusal(folder.path()), HasSubstr("config.json cannot be used"));
  }
  folder.write("config.json",
               "\xef\xbb\xbf{\r\n\"label_names\": [\"a\", \"b\"], \"input_size\": [1, 8, 6], \"mean\": [0.5],\r\n"
               "\"std\": [0.25], \"crop_pct\": 0.5, \"crop_mode\": \"squash\"}\r\n");
  const Weights weights(folder.path() / "model.safetensors");
  EXPECT_THAT(weights.class_names(), ElementsAre("a", "b"));
  EXPECT_EQ(weights.transform(), "resize:16x12,center-crop:8x6,bicubic,grey,normalize:0.5:0.25");
  for (const std::string side : {"2e24", "8.5", "4294967304"}) {
    folder.write("config.json", R"({"mean": [0.5], "input_size": [1, 8, )" + side + "]}");
    EXPECT_THAT(error_of<InputError>([&] { return Weights(folder.path()).transform(); }),
                HasSubstr("its input_size is"));
  }
}

TEST(Weights, GiveWayToACheckpointWhicheverComesFirst) {
  const Scratch folder;
  const Weights weights(folder.write("w", safetensors_of(mlp_shapes(), -3)));
  std::vector<float> trained;
  for (const bool loads_first : {false, true, false}) {
    Mlp model({3, 2, 4});
    with_trainer(model, [&](Trainer& trainer, Loader& loader) {
      if (loads_first) trainer.load_weights(weights);
      const std::uint64_t step = trainer.resume(loader, {.folder = folder.path() / "saved"});
      EXPECT_EQ(trainer.load_weights(weights).loaded.size(), step == 0 ? 4 : 0);
      EXPECT_EQ(trainer.weights(3), step == 0 ? (std::vector<float>{-3, -2, -1, 0}) : trained);
      trainer.step(loader.next());
      trainer.save();
      trained = trainer.weights(3);
    });
  }
}

class PublishedMlp final : public Mlp {
 public:
  explicit PublishedMlp(std::string companion) : Mlp({3, 2, 4}), companion_(std::move(companion)) {}
  [[nodiscard]] WeightScheme weight_scheme() const override {
    return {.aliases = {{"layers.0.weight", {"first", true}}}, .companions = {{companion_, "words"}}};
  }

 private:
  std::string companion_;
};

TEST(Export, ReplacesOnlyAnEarlierExport) {
  const Scratch folder;
  const auto export_with = [&](const char* companion) {
    PublishedMlp model(companion);
    with_trainer(model, [&](Trainer& trainer, Loader&) {
      const Scratch source;
      trainer.load_weights(Weights(source.write("w", safetensors_of(mlp_shapes()))));
      trainer.export_weights(folder.path());
    });
  };
  folder.write("notes.txt", "mine");
  export_with("vocab.txt");
  const std::string model = read_file(folder.path() / "model.safetensors");
  const NamedTensor first = storage::read_safetensors(model).at(0);
  ASSERT_EQ(first.spec.shape, (std::vector<std::size_t>{3, 2}));
  EXPECT_THAT(std::vector(static_cast<float*>(first.data), static_cast<float*>(first.data) + 6),
              ElementsAre(1, 4, 2, 5, 3, 6));

  export_with("merges.txt");
  EXPECT_THAT(Weights(folder.path()).companions(), ElementsAre(testing::Pair("merges.txt", "words")));
  EXPECT_THAT(error_of([&] { export_with("notes.txt"); }), HasSubstr("notes.txt is not from an earlier export"));
  EXPECT_THAT(error_of([&] { export_with("../up"); }), HasSubstr("cannot have a companion called"));
  Mlp other({3, 2, 4});
  with_trainer(other, [&](Trainer& trainer, Loader&) {
    EXPECT_THAT(error_of([&] { trainer.export_weights(folder.path()); }),
                HasSubstr("holds an export of a program's own model, and this run trains \"mlp\""));
  });
  EXPECT_EQ(read_file(folder.path() / "model.safetensors"), model);
  const std::string theirs = safetensors_of(mlp_shapes(), 9);
  folder.write("model.safetensors", theirs);
  EXPECT_THAT(error_of([&] { export_with("merges.txt"); }), HasSubstr("is not from an earlier export"));
  EXPECT_EQ(read_file(folder.path() / "model.safetensors"), theirs);
  EXPECT_EQ(read_file(folder.path() / "notes.txt"), "mine");
}

TEST(Export, FromACheckpointHasTheCompanionsToo) {
  const Scratch folder;
  PublishedMlp model("vocab.txt");
  with_trainer(model, [&](Trainer& trainer, Loader& loader) {
    trainer.resume(loader, {.folder = folder.path()});
    trainer.save();
  });
  EXPECT_THAT(Weights(folder.path()).companions(), ElementsAre(testing::Pair("vocab.txt", "words")));
}

TEST(Weights, ScoreWithoutATrainerAsWithOne) {
  const Scratch folder;
  const Weights weights(folder.write("w", safetensors_of(mlp_shapes(), -2)));
  run_ranks({.ranks = 2}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(9, 3, 4), {.shard = context.shard(), .global_batch = 4});
    Mlp model({3, 2, 4});
    const Evaluation alone = evaluate(context, model, weights, loader).result;
    Trainer trainer(context, model, Sgd{});
    trainer.prepare(loader);
    trainer.load_weights(weights);
    EXPECT_NEAR(trainer.evaluate(loader).loss, alone.loss, 1e-5);
    EXPECT_EQ(alone.samples, 9);
  });
}

}  // namespace
}  // namespace ringside::test
