// Opens a model file. Only this file sees the zip and JSON libraries.
#include <zip.h>

#include <charconv>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "kerneldg/model.hpp"
#include "model/stages.hpp"

namespace kerneldg {
namespace {

using Json = nlohmann::json;

constexpr int kOldestFormatVersion = 2, kFormatVersion = 3;
constexpr std::uint64_t kMostHeaderBytes = 1 << 26;
// The numbers that a model may hold: 256 MB, and 16 times the size of its file.
constexpr double kAllowance = 1 << 25, kAllowanceForEachByte = 2;

constexpr const char* kForeign = "It is not a kerneldg model file.";
constexpr const char* kInflated = "its entries are compressed, or larger than the file";

// A message may quote the file. This keeps it to one short line of ASCII.
std::string printable(std::string text) {
  if (text.size() > 300) text = text.substr(0, 150) + "..." + text.substr(text.size() - 150);
  std::replace_if(text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

void check_version(const Json& header) {
  if (!header.contains("format") || header["format"] != "kerneldg model") throw Refusal(kForeign);
  const Json& version = header.at("format_version");
  require(version.is_number_unsigned() && version > 0, "it has no format version");
  if (version > kFormatVersion) {
    throw Refusal("It has format version " + std::to_string(version.get<std::uint64_t>()) +
                  ", and this library reads up to version " + std::to_string(kFormatVersion) +
                  ": upgrade it.");
  }
  if (version < kOldestFormatVersion) {
    throw Refusal(
        "It has format version 1. Convert it in Python: "
        "kerneldg.save(kerneldg.load(old), new, keep_training_data=True).");
  }
}

// What follows `key` in the header of a .npy file, up to `end`.
std::string_view between(std::string_view header, std::string_view key, char end) {
  const std::size_t at = header.find(key);
  require(at != header.npos, "an array's header is incomplete");
  header.remove_prefix(at + key.size());
  return header.substr(0, header.find(end));
}

std::vector<Index> shape_in(std::string_view header) {
  std::vector<Index> shape;
  const std::string_view text = between(header, "'shape': (", ')');
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const auto [next, error] = std::from_chars(at, end, shape.emplace_back());
    require(error == std::errc() && shape.back() >= 0, "an array's shape is no shape");
    at = std::find_if(next, end, [](char c) { return c != ',' && c != ' '; });
  }
  return shape;
}

// One entry of the archive, read from start to end.
class Entry {
 public:
  Entry(zip_t* zip, const std::string& name)
      : name_(name), file_(zip_fopen(zip, name.c_str(), 0), zip_fclose) {
    if (!file_ || zip_stat(zip, name.c_str(), 0, &stat_) != 0) fail(zip_strerror(zip));
    left_ = stat_.size;
  }

  bool compressed() const { return stat_.comp_method != ZIP_CM_STORE; }
  std::uint64_t left() const { return left_; }

  std::string text(std::uint64_t size) {
    if (size > left_) fail("it ends too soon");
    std::string bytes(size, '\0');
    read(bytes.data(), size);
    return bytes;
  }

  template <class T>
  const T* rest(std::vector<T>& values) {
    values.resize(left_ / sizeof(T) + 1);  // never empty, so that it has an address
    read(values.data(), left_);
    return values.data();
  }

 private:
  [[noreturn]] void fail(const char* why) const { throw std::invalid_argument(name_ + ": " + why); }

  void read(void* to, std::uint64_t size) {
    left_ -= size;
    // libzip compares the CRC-32 when a read finds the end.
    char beyond;
    if (zip_fread(file_.get(), to, size) != static_cast<zip_int64_t>(size) ||
        (left_ == 0 && zip_fread(file_.get(), &beyond, 1) != 0)) {
      fail("its size or checksum does not match");
    }
  }

  std::string name_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
  zip_stat_t stat_;
  std::uint64_t left_;
};

class Archive {
 public:
  explicit Archive(const std::string& path) : unread_(std::filesystem::file_size(path)) {
    int code = 0;
    zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (code == ZIP_ER_OPEN) throw Refusal("It cannot be opened for reading.");
    require(zip_ != nullptr, "it is no whole zip archive, as a model file is");
    if (zip_name_locate(zip_.get(), "model.json", 0) < 0) throw Refusal(kForeign);
  }

  Json header() {
    Entry entry(zip_.get(), "model.json");
    if (entry.left() > kMostHeaderBytes) throw Refusal("Its header is larger than 64 MB.");
    Json json = Json::parse(entry.text(entry.left()));
    check_version(json);  // first, since a later version may compress its header
    require(!entry.compressed(), kInflated);
    return json;
  }

  // The tree, with each array that it names. They last as long as the archive.
  Node node(const Json& json, int depth = 0) {
    require(depth <= kDeepest, "its records are nested too deeply");
    if (json.is_number()) return json.get<double>();
    if (json.is_boolean()) return double(json.get<bool>());
    if (json.is_string()) return json.get<std::string>();
    if (json.is_null()) return {};
    if (json.is_array()) {
      std::vector<Node> items;
      for (const Json& item : json) items.push_back(node(item, depth + 1));
      return Node::list(std::move(items));
    }
    if (json.size() == 1 && json.contains("array")) {
      require(json["array"].is_number_unsigned(), "an array has no number");
      return array(json["array"].get<std::uint64_t>());
    }
    std::vector<std::pair<std::string, Node>> fields;
    for (auto at = json.begin(); at != json.end(); ++at)
      fields.emplace_back(at.key(), node(*at, depth + 1));
    return Node::record(std::move(fields));
  }

 private:
  struct Stored {
    Array view;
    std::vector<double> floats;
    std::vector<Index> integers;
  };

  Array array(std::uint64_t number) {
    const auto [at, is_new] = arrays_.try_emplace(number);
    Stored& stored = at->second;
    if (!is_new) return stored.view;
    Entry entry(zip_.get(), std::to_string(number) + ".npy");
    require(!entry.compressed() && entry.left() <= unread_, kInflated);
    unread_ -= entry.left();
    require(entry.text(8) == std::string_view("\x93NUMPY\1\0", 8),
            "an array is not in numpy's format 1.0");
    const std::string length = entry.text(2);
    const std::string header = entry.text(std::uint8_t(length[0]) + 256u * std::uint8_t(length[1]));
    const std::string_view type = between(header, "'descr': '", '\'');
    if (type != "<f8" && type != "<i8") return {};  // such as the classes, which only Python needs

    stored.view.shape = shape_in(header);
    double bytes = 8;
    for (const Index axis : stored.view.shape) bytes *= double(axis);
    require(stored.view.shape.size() <= 32 && bytes == double(entry.left()) &&
                between(header, "'fortran_order': ", ',') == "False",
            "an array is not what it claims to be");
    if (type == "<f8") stored.view.floats = entry.rest(stored.floats);
    if (type == "<i8") stored.view.integers = entry.rest(stored.integers);
    return stored.view;
  }

  std::uint64_t unread_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
  std::map<std::uint64_t, Stored> arrays_;
};

}  // namespace

Predictor Model::load(const std::string& path) {
  const auto failure = [&](const std::string& why) { return FileError(path + ": " + why); };
  const auto damaged = [&](const std::string& why) {
    return failure("It is truncated or damaged (" + printable(why) + "). Copy or save it again.");
  };
  try {
    Archive archive(path);
    const Node stages = archive.node(archive.header().at("stages"));
    const double bytes = double(std::filesystem::file_size(path));
    return Predictor(
        std::make_shared<const Stages>(stages, kAllowance + kAllowanceForEachByte * bytes));
  } catch (const Refusal& refusal) {
    throw failure(printable(refusal.what()));
  } catch (const std::filesystem::filesystem_error& error) {
    throw failure(error.code().message() + ".");
  } catch (const std::bad_alloc&) {
    throw failure("There is not enough memory to open it.");
  } catch (const std::invalid_argument& error) {
    throw damaged(error.what());
  } catch (const Json::exception& error) {
    throw damaged(error.what());
  }
}

}  // namespace kerneldg
