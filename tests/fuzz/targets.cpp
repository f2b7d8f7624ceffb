// Each target gives bytes to one family of parsers, and uses what they return. Only an `InputError` may come out.
// RINGSIDE_FUZZ names the target.

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include <ringside/ringside.hpp>

#include "collectives/planner/nccl_graph.hpp"
#include "models/blueprint.hpp"
#include "pipeline/formats/tar_outline.hpp"
#include "pipeline/formats/token_files.hpp"
#include "pipeline/image/codecs.hpp"
#include "pipeline/image/transform.hpp"
#include "pipeline/inventory/patterns.hpp"
#include "pipeline/inventory/set_names.hpp"
#include "platform/base/environment.hpp"
#include "platform/base/json.hpp"
#include "platform/base/overrides.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/gzip.hpp"
#include "platform/storage/remote/s3.hpp"
#include "platform/storage/safetensors.hpp"
#include "platform/storage/tar.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/placement/placement.hpp"
#include "platform/topology/placement/visible_gpus.hpp"
#include "runtime/launcher/environment.hpp"
#include "tests/support/files.hpp"
#include "tools/doctor/libvirt_xml.hpp"
#include "tools/predict/measured_run.hpp"
#include "tools/scale/saved.hpp"

namespace ringside::test {
namespace {

template <class Work>
void allowing_refusal(Work work) {
  try {
    work();
  } catch (const InputError&) {
  }
}

/// What Ringside has written, it must read back the same.
template <class Rewrite>
void require_stable(const std::string& written, Rewrite rewrite) {
  try {
    if (rewrite(written) != written) throw Error("it changed");
  } catch (const Error& error) {
    throw std::logic_error(std::string(error.what()) + " in\n" + written);
  }
}

void machine(const std::string& bytes) {
  const topology::Machine read = topology::read_machine({"file", bytes});
  require_stable(topology::machine_json(read), [](const std::string& text) {
    return topology::machine_json(topology::read_machine({"own", text}));
  });
  topology::place_ranks(read, 3, topology::visible_gpus(read, {}, true).gpus);
}

void guest(const std::string& bytes) {
  const base::Source source("file", bytes);
  doctor::read_guest(base::Xml(source));
}

void fabric(const std::string& bytes) {
  const topology::Fabric read = topology::read_fabric({"file", bytes});
  if (read.hosts.size() > 300) return;
  topology::fabric_text(read);
  const auto save = [](topology::Fabric some) {
    some.warnings.clear();  // They are about the file, and not the fabric.
    return topology::fabric_json(some);
  };
  require_stable(save(read), [&](const std::string& text) { return save(topology::read_fabric({"own", text})); });
  for (const std::string& format : topology::export_formats())
    allowing_refusal([&] { topology::export_fabric(read, format); });
}

/// Files are separated by a line of "--".
void dataset(const std::string& bytes) {
  const Scratch folder;
  const std::size_t cut = bytes.find("\n--\n");
  const std::string first = bytes.substr(0, cut);
  const bool paired = cut != std::string::npos;
  const bool is_npy = first.starts_with("\x93");
  const bool is_megatron = first.starts_with("MMID");
  const char* name = !paired ? "train" : is_npy ? "inputs.npy" : is_megatron ? "train.idx" : "train-images-idx3-ubyte";
  const std::filesystem::path file = folder.write(name, first);
  if (paired) {
    const char* other = is_npy ? "targets.npy" : is_megatron ? "train.bin" : "train-labels-idx1-ubyte";
    folder.write(other, bytes.substr(cut + 4));
  }
  pipeline::pickled_vocabulary(bytes);
  const auto data = open_dataset(paired ? folder.path() : file);
  const SampleSpec spec = data->spec();
  if (spec.input.bytes() > 1U << 20U || spec.target.bytes() > 1U << 20U) return;
  std::vector<std::byte> input(spec.input.bytes());
  std::vector<std::byte> target(spec.target.bytes());
  for (const std::size_t index : {std::size_t{0}, data->size() - 1})
    allowing_refusal([&] { data->read(index, {input, target}); });
}

void image(const std::string& bytes) {
  pipeline::JpegDecoder jpeg;
  pipeline::Canvas decoded;
  pipeline::Canvas turned;
  const int orientation = pipeline::exif_orientation(bytes);
  const pipeline::Picture picture = pipeline::decode_image(bytes, jpeg, decoded);
  if (picture.row_bytes() * picture.height < 1U << 20U) pipeline::upright(picture, orientation, turned);
}

/// Blocks outside a crop are only measured, so a crop takes another path through the codes than the whole image does.
void crop(const std::string& bytes) {
  pipeline::JpegDecoder jpeg;
  const pipeline::Size size = jpeg.open(bytes);
  if (size.width > 1024 || size.height > 1024) return;
  const int left = static_cast<int>(bytes.size() % size.width);
  const int top = static_cast<int>(bytes.size() / 3 % size.height);
  const pipeline::Rect part{left, top, (size.width - left + 1) / 2, (size.height - top + 1) / 2};
  pipeline::Canvas for_part;
  pipeline::Canvas for_whole;
  const pipeline::Picture cropped = jpeg.decode(part, 1, false, for_part);
  const pipeline::Picture expected = pipeline::decode_image(bytes, jpeg, for_whole).part(part);
  for (int row = 0; row < part.height; ++row) {
    if (std::memcmp(cropped.row(row), expected.row(row), expected.row_bytes()) != 0) std::abort();
  }
}

std::string members_of(std::string_view shard) {
  std::string members;
  storage::TarReader reader(shard);
  while (const auto member = reader.next())
    members += fmt::format("{} {} {}\n", member->path, member->content.data() - shard.data(), member->content.size());
  return members;
}

/// A shard's outline has the members that the shard has.
void outline(const std::string& bytes) {
  const Scratch folder;
  const std::filesystem::path file = folder.write("shard.tar", bytes);
  const Buffer shard = pipeline::shard_from_outline(pipeline::outline_of_shard(file, "cls"), bytes.size());
  if (storage::is_gzip(bytes)) return;
  require_stable(members_of(bytes), [&](const std::string&) { return members_of(storage::view_of(shard)); });
}

/// The config.json beside the tensors that give a classifier and GPT-2 their sizes.
void config(const std::string& bytes) {
  const Scratch folder;
  folder.write("config.json", bytes);
  std::vector<NamedTensor> tensors;
  std::size_t size = 0;
  for (const char* name : {"fc.weight", "wte.weight", "wpe.weight", "h.0.ln_1.weight", "h.0.mlp.c_fc.weight"}) {
    tensors.push_back({.name = name, .spec = {DataType::kFloat32, {4, 4}}});
    size += tensors.back().spec.bytes();
  }
  folder.write("model.safetensors", storage::safetensors_header(tensors) + std::string(size, '\0'));
  const Weights weights(folder.path());
  allowing_refusal([&] { pipeline::parse_transform(weights.transform()); });
  allowing_refusal([&] { static_cast<void>(weights.class_names()); });
  static_cast<void>(weights.has_tokenizer());
  allowing_refusal([&] { models::gpt_scheme(models::gpt_shape_of(weights), weights); });
  static const SampleSpec spec = open_dataset("synthetic:3x8x8")->spec();
  for (const char* name : {"", "resnet18"})
    allowing_refusal([&] { models::draw_up({.name = name, .spec = spec, .weights = weights}); });
}

/// AWS's config and credentials files. Reading the settings sends no request.
void profile(const std::string& bytes) {
  const Scratch folder;
  const std::filesystem::path file = folder.write("config", bytes);
  const base::ScopedVariable settings("AWS_CONFIG_FILE", file);
  const base::ScopedVariable credentials("AWS_SHARED_CREDENTIALS_FILE", file);
  storage::S3Settings::current();
}

/// Options, names and variables. The first byte chooses among them.
void word(const std::string& bytes) {
  using Parser = void (*)(const std::string&);
  constexpr std::array<Parser, 10> kParsers{
      [](const std::string& text) {
        const std::vector<std::string> names = topology::expand_hostlist(text);
        if (names.size() < 1000 && topology::expand_hostlist(topology::compress_hostlist(names)) != names) std::abort();
      },
      [](const std::string& text) { pipeline::expand_braces(text); },
      [](const std::string& text) {
        topology::CpuSet::parse_mask(text);
        topology::PciAddress::parse(text);
        const auto cpus = topology::CpuSet::parse_list(text);
        if (cpus && topology::CpuSet::parse_list(cpus->to_string()) != cpus) std::abort();
      },
      [](const std::string& text) { static_cast<void>(pipeline::parse_transform(text).for_evaluation().canonical()); },
      [](const std::string& text) {
        for (const auto parse :
             {base::parse_number, base::parse_share, base::parse_seconds, base::parse_bytes, base::parse_rate})
          parse(text);
      },
      [](const std::string& text) { base::Overrides::parse(text); },
      [](const std::string& text) { open_dataset("synthetic:" + text); },
      [](const std::string& text) {
        topology::Machine two;
        two.gpus.resize(2);
        topology::visible_gpus(two, text, true);
      },
      [](const std::string& text) {
        launcher::Variables variables;
        for (const std::string_view line : base::split(text, '\n')) {
          const std::size_t equals = line.find('=');
          if (equals != std::string_view::npos) variables.emplace(line.substr(0, equals), line.substr(equals + 1));
        }
        launcher::read_environment(variables);
      },
      [](const std::string& text) {
        const pipeline::SetName name(text);
        static_cast<void>(name.series() + name.role().second);
      }};
  if (!bytes.empty()) kParsers.at(static_cast<unsigned char>(bytes[0] - '0') % kParsers.size())(bytes.substr(1));
}

void report(const std::string& bytes) {
  allowing_refusal([&] { predict::read_measured_run({"file", bytes}); });
  // Reading it also makes its page and its CSV.
  scale::saved_text(scale::read_saved({"file", bytes}));
}

void safetensors(const std::string& bytes) {
  for (const NamedTensor& tensor : storage::read_safetensors(bytes)) {
    if (static_cast<const char*>(tensor.data) + tensor.spec.bytes() > bytes.data() + bytes.size()) std::abort();
  }
}

void nccl(const std::string& bytes) {
  collectives::rings_from_next_ranks(
      {collectives::next_ranks_in_log(bytes), collectives::next_ranks_in_log(bytes.substr(bytes.size() / 2))});
  try {
    collectives::validate_nccl_graph(collectives::nccl_graph_xml({.rings = {{0, 1}}, .ring_bandwidth = 20}, bytes),
                                     {0, 1}, true);
    collectives::validate_nccl_graph(bytes, {0, 1}, true);
  } catch (const Error&) {  // NCCL's text is not the user's input.
  }
}

}  // namespace

void fuzz(const std::string& bytes) {
  static const auto target =
      std::map<std::string, void (*)(const std::string&)>{
          {"machine", machine}, {"guest", guest}, {"fabric", fabric},   {"dataset", dataset},
          {"image", image},     {"word", word},   {"report", report},   {"safetensors", safetensors},
          {"nccl", nccl},       {"crop", crop},   {"outline", outline}, {"config", config},
          {"profile", profile}}
          .at(launcher::current_variables().at("RINGSIDE_FUZZ"));
  allowing_refusal([&] { target(bytes); });
}

}  // namespace ringside::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  ringside::test::fuzz({data, size});
  return 0;
}
