#include "cli/model_options.hpp"

#include "models/catalog.hpp"

namespace ringside::cli {

void ModelOptions::add_to(CLI::App& app) {
  add_choice(app, "--model", choices_of(models::kModelNames), request.name,
             "Sized for the data; all but mlp run on LibTorch (default: that of --weights, or else mlp)");
  add_text(app, "--weights", "PATH", weights,
           "A safetensors file, a model's folder from Hugging Face's hub or --export, or a checkpoint");
  add_choice(app, "--precision",
             {{"fp32", Precision::kFloat32}, {"tf32", Precision::kTf32}, {"bf16", Precision::kBfloat16}},
             request.precision, "tf32 lets a GPU's tensor cores round products' inputs; bf16 is mixed precision");
}

void ModelOptions::open(DataOptions& data) {
  request.seed = data.loading.seed;
  if (!weights.empty()) {
    const Weights& opened = request.weights.emplace(weights);
    if (data.dataset.transform.empty()) data.dataset.default_transform = opened.transform();
  }
  request.name = models::name_of(request);
}

std::unique_ptr<Model> ModelOptions::make(Context& context, const DataOptions& options,
                                          const pipeline::BuiltinDataset& data) const {
  pipeline::require_several_classes(data);
  const bool classifies = !request.name.starts_with("gpt");
  if ((classifies || data.spec().target == pipeline::no_target()) && !data.origin.why_no_classes.empty() &&
      data.spec().input != data.spec().target)
    throw InputError(fmt::format("{} cannot be {} on this data: {}{}", request.name,
                                 request.keep_head ? "scored" : "trained", data.origin.why_no_classes,
                                 classifies ? "" : "; for a row of tokens, pass --format tokens"));
  ModelRequest sized = request;
  sized.spec = pipeline::delivered_spec(data);
  auto model = make_model(context, sized);
  try {
    model->prepare(context.device(), sized.spec, 1);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", options.path, error.what()));
  }
  return model;
}

std::vector<base::NamedPath> ModelOptions::inputs() const {
  std::vector<base::NamedPath> files;
  if (!request.weights) return files;
  for (const std::filesystem::path& file : request.weights->files()) files.push_back({"the weights'", file});
  return files;
}

std::string ModelOptions::preprocessing_line(const DataOptions& options, const pipeline::BuiltinDataset& data) const {
  if (options.dataset.default_transform.empty() || !data.origin.transform) return "";
  return fmt::format("transform: {}, as for the weights in {}", base::printable(options.dataset.default_transform),
                     base::printable(weights));
}

}  // namespace ringside::cli
