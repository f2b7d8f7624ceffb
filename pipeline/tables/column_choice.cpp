#include "pipeline/tables/column_choice.hpp"

#include <fmt/core.h>

#include "pipeline/tables/table.hpp"

namespace ringside::pipeline {
namespace {

using storage::Column;

constexpr std::array kTokenNames{"input_ids", "tokens", "token_ids", "ids"};
constexpr std::array kInputNames{"input", "inputs", "features", "x", "text"};

constexpr const char* kNoPlainInput =
    "it is not plain which column is the input: name it with --input, and the target with --target";

template <class Names>
bool is_called(const Column& column, const Names& names) {
  return base::is_among(base::lower_case(base::trim(column.name)), names);
}

bool is_row_of_integers(const Column& column) {
  return column.is_list() && column.axes.size() == 1 && column.element.is_integer();
}

/// Such a column says which row it is, and is no input.
bool is_identifier(const Column& column) {
  const std::string name = base::lower_case(column.name);
  return !column.is_list() && column.kind != Column::Kind::kImage &&
         (base::is_among(name, std::array{"id", "idx", "index", "uuid", "key", "url", "path"}) ||
          name.ends_with("_id") || name.starts_with("__index_level_"));
}

class Chooser {
 public:
  explicit Chooser(const std::vector<Column>& columns) : columns_(columns) {}

  [[noreturn]] void refuse(const std::string& why) const {
    throw InputError(fmt::format("{}. Its columns are {}", why, list_columns(columns_)));
  }

  /// In another letter case too, if only one fits.
  [[nodiscard]] const Column* find(const std::string& name) const {
    auto found = matching([&](const Column& column) { return column.name == name; });
    if (found.empty())
      found = matching([&](auto& one) { return base::lower_case(one.name) == base::lower_case(name); });
    return found.size() == 1 ? found.front() : nullptr;
  }

  const Column& named(const std::string& name, const char* option) {
    const Column* column = find(name);
    if (column == nullptr) refuse(fmt::format("{} {} names no column", option, base::excerpt(name)));
    if (column->kind == Column::Kind::kOther)
      refuse(fmt::format("{} {} is not an image, a text, a number or lists of numbers", option, base::excerpt(name)));
    return *taken_.emplace_back(column);
  }

  /// An image comes first, then what has an input's name, and then the only list, or a text that is alone.
  const Column& input(const Column* target) {
    const auto is_free = [&](const Column& column) {
      return is_open(column) && !is_label(column) && !is_identifier(column);
    };
    const std::size_t free = matching(is_free).size();
    const std::array<std::function<bool(const Column&)>, 4> preferences{
        [](const Column& one) { return one.kind == Column::Kind::kImage; },
        [](const Column& one) { return is_row_of_integers(one) && is_called(one, kTokenNames); },
        [](const Column& one) { return !one.is_number() && is_called(one, kInputNames); },
        [&](const Column& one) { return one.is_list() || (one.kind == Column::Kind::kText && free == 1); }};
    // Where the likely input cannot be read, such as sound or a list of words, a text beside it is not the input.
    const bool has_other_input = std::ranges::any_of(columns_, [](const Column& one) {
      return one.kind == Column::Kind::kOther &&
             (one.type == "audio" || one.type == "video" || is_called(one, kTokenNames) || is_called(one, kInputNames));
    });
    for (const auto& is_preferred : preferences) {
      const auto found = matching([&](const Column& column) { return is_free(column) && is_preferred(column); });
      if (found.size() == 1 && (!has_other_input || &is_preferred < &preferences[2]))
        return *taken_.emplace_back(found.front());
      if (!found.empty()) refuse(kNoPlainInput);
    }
    if (free == 0 && target != nullptr && !target->is_number()) return *target;
    refuse(kNoPlainInput);
  }

  /// Null if there is none.
  [[nodiscard]] const Column* target(const Column& input) const {
    auto found = matching([&](const Column& column) { return is_open(column) && is_label(column); });
    const auto by_name =
        matching([&](const Column& column) { return is_open(column) && is_label_by_name(column.name); });
    if (found.size() > 1 && by_name.size() == 1 && !by_name.front()->class_names.empty()) found = by_name;
    if (found.size() > 1) refuse("several columns could be the target: name one with --target");
    const bool is_sequence =
        input.kind == Column::Kind::kText || (is_row_of_integers(input) && is_called(input, kTokenNames));
    if (found.empty()) return is_sequence ? &input : nullptr;
    const Column& only = *found.front();
    // A language model's labels in Transformers are its inputs, which the model itself shifts.
    if (only.is_list() && only.class_names.empty() && is_sequence) {
      refuse(
          fmt::format("it is not plain what the target is: --target {} takes that column as it is, and --target {} "
                      "takes each input's next token",
                      base::excerpt(only.name), base::excerpt(input.name)));
    }
    if (only.is_list() && input.kind == Column::Kind::kText)
      refuse(fmt::format("the lists in {} would not line up with a text's bytes: see --input and --target",
                         base::excerpt(only.name)));
    if (only.kind == Column::Kind::kText && is_sequence)
      refuse(fmt::format("the column {} may hold classes or running text: for classes, pass --target {}",
                         base::excerpt(only.name), base::excerpt(only.name)));
    return &only;
  }

 private:
  template <class Test>
  [[nodiscard]] std::vector<const Column*> matching(Test test) const {
    std::vector<const Column*> found;
    for (const Column& column : columns_) {
      if (test(column)) found.push_back(&column);
    }
    return found;
  }

  static bool is_label(const Column& column) { return !column.class_names.empty() || is_label_by_name(column.name); }

  [[nodiscard]] bool is_open(const Column& column) const {
    return column.kind != Column::Kind::kOther && std::ranges::count(taken_, &column) == 0;
  }

  const std::vector<Column>& columns_;
  std::vector<const Column*> taken_;
};

}  // namespace

std::vector<std::string> ColumnChoice::used() const {
  std::vector<std::string> names{input};
  for (const std::vector<std::string>& some : {std::vector{target, mask}, extra}) {
    for (const std::string& name : some) {
      if (!name.empty() && !base::is_among(name, names)) names.push_back(name);
    }
  }
  return names;
}

ColumnChoice choose_columns(const std::vector<Column>& columns, const DatasetOptions& options, bool is_test_set) {
  Chooser chooser(columns);
  ColumnChoice choice;
  const Column* given = options.target.empty() ? nullptr : chooser.find(options.target);
  const bool lacks_target = is_test_set && (given == nullptr || given->kind == Column::Kind::kOther);
  const Column* input = options.input.empty() ? nullptr : &chooser.named(options.input, "--input");
  for (const std::string& name : options.extra_inputs) choice.extra.push_back(chooser.named(name, "--input").name);
  // The target may be the input itself, which it must then not be taken from.
  const bool may_be_input = given != nullptr && (is_called(*given, kTokenNames) || given->name == "text");
  if (input == nullptr && may_be_input) input = &chooser.input(nullptr);
  const Column* target = options.target.empty() || lacks_target ? nullptr : &chooser.named(options.target, "--target");
  if (input == nullptr) input = &chooser.input(target);
  if (options.target.empty() && !is_test_set) target = chooser.target(*input);

  if (target == input && input->kind != Column::Kind::kText && !is_row_of_integers(*input))
    chooser.refuse("only a text or a list of tokens can be its own target");
  if (target != nullptr && target->kind == Column::Kind::kImage)
    chooser.refuse(fmt::format("the target {} is an image: name it with a further --input, which crops it as the first",
                               base::excerpt(target->name)));
  choice.input = input->name;
  choice.target = target != nullptr ? target->name : "";
  if (const Column* mask = chooser.find("attention_mask");
      mask != nullptr && mask != input && target == input && input->is_list() && is_row_of_integers(*mask))
    choice.mask = mask->name;
  for (const auto& [name, bound] : options.pad_to) {
    const Column* column = chooser.find(name);
    if (column == nullptr && is_test_set) continue;
    if (column == nullptr || (!is_test_set && !base::is_among(column->name, choice.used())) ||
        (!column->is_list() && column->kind != Column::Kind::kText))
      chooser.refuse(fmt::format("--pad {} is not a list or a text that is in use", base::excerpt(name)));
    choice.bounds[column->name] = bound;
  }
  return choice;
}

}  // namespace ringside::pipeline
