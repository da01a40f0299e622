#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "kerneldg/model.hpp"

namespace kerneldg {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

// As in python/kerneldg/_base/text.py. Case does not count.
constexpr std::string_view kGaps[] = {
    "",      "?",      "na",   "n/a", "n.a.",    "nan",     "-nan",         "null",
    "<na>",  "\\n",    "#n/a", "#nv", "#div/0!", "#value!", "#ref!",        "#name?",
    "#num!", "#null!", "none", ".",   "-",       "--",      "\xe2\x80\x93", "\xe2\x80\x94"};

std::string_view trimmed(std::string_view text) {
  if (text.substr(0, 3) == "\xef\xbb\xbf") text.remove_prefix(3);  // a byte order mark
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

// Removes a sign, and gives it as 1 or -1.
int take_sign(std::string_view& text) {
  const char first = text.empty() ? ' ' : text[0];
  if (first == '+' || first == '-') text.remove_prefix(1);
  return first == '-' ? -1 : 1;
}

// Of text in lower case, whatever the locale. A boolean is 0 or 1. libc++ long had no from_chars
// for doubles, and strtod takes the locale's decimal mark, so 12.5e3 goes to strtod as 125e2.
std::optional<double> number_in(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  const int sign = take_sign(text);
  if (text == "inf" || text == "infinity") return sign * HUGE_VAL;
  if (text == "nan") return NAN;
  const std::size_t e = text.find('e');
  std::string digits(text.substr(0, e));
  std::string_view power = e == text.npos ? "0" : text.substr(e + 1);
  long long exponent = take_sign(power);
  unsigned magnitude = 0;
  const auto [end, error] = std::from_chars(power.data(), power.data() + power.size(), magnitude);
  if (error != std::errc() || end != power.data() + power.size()) return std::nullopt;
  exponent *= magnitude;
  if (const std::size_t point = digits.find('.'); point != digits.npos) {
    digits.erase(point, 1);
    exponent -= static_cast<long long>(digits.size() - point);
  }
  if (digits.empty() || digits.find_first_not_of("0123456789") != digits.npos) return std::nullopt;
  const double value = std::strtod((digits + 'e' + std::to_string(exponent)).c_str(), nullptr);
  return std::isinf(value) ? std::nullopt : std::optional(sign * value);
}

// What two names share if they differ only in case, spaces or the spelling of a number.
std::string loose(std::string_view text) {
  std::string key = lowered(text);
  key.erase(std::remove_if(key.begin(), key.end(),
                           [](char c) { return kSpaces.find(c) != kSpaces.npos; }),
            key.end());
  key.erase(key.find_last_not_of('.') + 1);
  const auto number = key.size() < 16 ? number_in(key) : std::nullopt;
  if (!number) return key;
  const double value = *number + 0.0;  // -0 is 0
  // Its bytes, after a space, which no other key has.
  return ' ' + std::string(reinterpret_cast<const char*>(&value), sizeof value);
}

constexpr Index kAbsent = -1, kAmbiguous = -2;

// Finds a name as written or, failing that, in another spelling.
class Names {
 public:
  explicit Names(const std::vector<std::string>& names) {
    Index place = 0;
    for (const std::string& name : names) {
      add(exact_, std::string(trimmed(name)), place);
      add(loose_, loose(trimmed(name)), place++);
    }
  }

  Index find(std::string_view name) const {
    if (const auto at = exact_.find(std::string(name)); at != exact_.end()) return at->second;
    const auto at = loose_.find(loose(name));
    return at == loose_.end() ? kAbsent : at->second;
  }

 private:
  using Places = std::unordered_map<std::string, Index>;

  static void add(Places& places, const std::string& key, Index place) {
    if (!places.emplace(key, place).second) places[key] = kAmbiguous;
  }

  Places exact_, loose_;
};

struct Column {
  Index input;
  std::size_t cell;
  std::string name;
  std::optional<Names> categories;

  double read(std::string_view text) const {
    if (categories)
      return double(text.empty() ? kAbsent : std::max(categories->find(text), kAbsent));
    const std::string word = lowered(text);
    if (std::find(std::begin(kGaps), std::end(kGaps), word) != std::end(kGaps)) return NAN;
    if (const auto number = number_in(word)) return *number;
    throw std::invalid_argument("Column '" + name + "' must hold numbers, but has '" +
                                std::string(text.substr(0, 40)) + "'.");
  }
};

}  // namespace

struct RowReader::Layout {
  std::size_t inputs, cells;
  std::vector<Column> columns;
};

RowReader::RowReader(const Predictor& model, const std::vector<std::string>& header) {
  Layout layout{static_cast<std::size_t>(model.inputs()), header.size(), {}};
  const bool named = !model.columns().empty();
  if (!named && header.size() != layout.inputs) {
    throw std::invalid_argument(
        "The model's columns have no names, so the table must have exactly " +
        std::to_string(layout.inputs) + ", in their order.");
  }
  const Names names(header);
  std::vector<bool> taken(header.size());
  for (Index j = 0; j < model.inputs(); ++j) {
    if (!model.uses(j)) continue;
    const std::string& name = (named ? model.columns() : header).data()[j];
    const Index found = named ? names.find(trimmed(name)) : j;
    if (found == kAmbiguous) {
      throw std::invalid_argument("The table has several columns named '" + name +
                                  "'. Rename one.");
    }
    if (found == kAbsent) throw std::invalid_argument("The table has no column '" + name + "'.");
    const auto cell = static_cast<std::size_t>(found);
    if (taken[cell]) {
      throw std::invalid_argument("The table's column '" + header[cell] +
                                  "' matches two of the model's. One of them is absent.");
    }
    taken[cell] = true;
    layout.columns.push_back({j, cell, name, {}});
    if (const auto* known = model.categories(j)) layout.columns.back().categories.emplace(*known);
  }
  layout_ = std::make_shared<const Layout>(std::move(layout));
}

std::vector<double> RowReader::read(const std::vector<std::string>& cells) const {
  if (cells.size() != layout_->cells) {
    throw std::invalid_argument("A row has " + std::to_string(cells.size()) +
                                " cells, but the header has " + std::to_string(layout_->cells) +
                                ".");
  }
  std::vector<double> row(layout_->inputs, NAN);
  for (const Column& column : layout_->columns) {
    row.data()[column.input] = column.read(trimmed(cells[column.cell]));
  }
  return row;
}

}  // namespace kerneldg
