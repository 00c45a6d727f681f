#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <ranksim/duration.hpp>
#include <ranksim/errors.hpp>
#include <set>
#include <span>
#include <string>
#include <vector>

// Values as bytes, between processes of one build. A struct takes part by a specialisation of
// `Fields`, which lists its members once, for both directions.
namespace ranksim::real {

template <class Struct>
struct Fields;

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Duration>;

class Encoder {
 public:
  static constexpr bool decodes = false;

  explicit Encoder(std::string& bytes) : bytes_(&bytes) {}

  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (Plain<T>) {
      bytes_->append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_pointer_v<T>) {
      put(value != nullptr);
      if (value != nullptr) put(*value);
    } else if constexpr (std::ranges::contiguous_range<T>) {
      put_all(std::span(value));
    } else if constexpr (!std::is_empty_v<T>) {
      Fields<T>::of(const_cast<T&>(value), *this);
    }
  }

  template <class T>
  void put(const std::optional<T>& value) {
    put(value ? &*value : nullptr);
  }

  void put(const Site& site) { (*this)(std::string_view(site.file), site.line); }

  template <class T>
  void put_all(std::span<const T> items) {
    put(items.size());
    if constexpr (Plain<T>) {
      bytes_->append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
    } else {
      for (const T& item : items) put(item);
    }
  }

  std::string* bytes_;
};

/// What views and pointers refer to lives as long as the decoder and its bytes do.
class Decoder {
 public:
  static constexpr bool decodes = true;

  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (take(values), ...);
  }

  /// For a name that must outlive what was decoded, as a Site's file does.
  static const std::string& keep(std::string_view name) {
    thread_local std::set<std::string, std::less<>> names;
    const auto known = names.find(name);
    return known != names.end() ? *known : *names.emplace(name).first;
  }

  [[noreturn]] static void fail() {
    throw BackendError("a rank's record is damaged; do all processes run one build of ranksim?");
  }

 private:
  std::string_view next(std::size_t count, std::size_t width = 1) {
    if (count > rest_.size() / width) fail();
    const std::string_view bytes = rest_.substr(0, count * width);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  template <class T>
  static T blank() {
    if constexpr (std::is_default_constructible_v<T>) {
      return T{};
    } else {
      return Fields<T>::blank();
    }
  }

  template <class T>
  T taken() {
    T value = blank<T>();
    take(value);
    return value;
  }

  template <class T>
  const T& held() {
    const auto value = std::make_shared<T>(taken<T>());
    held_.push_back(value);
    return *value;
  }

  template <class T>
  void take(T& value) {
    if constexpr (Plain<T>) {
      std::memcpy(static_cast<void*>(&value), next(sizeof value).data(), sizeof value);
    } else if constexpr (!std::is_empty_v<T>) {
      Fields<T>::of(value, *this);
    }
  }

  template <class T>
  void take(const T*& pointer) {
    pointer = taken<bool>() ? &held<T>() : nullptr;
  }

  template <class T>
  void take(std::optional<T>& value) {
    value = taken<bool>() ? std::optional(taken<T>()) : std::nullopt;
  }

  template <class T, class Allocator>
  void take(std::vector<T, Allocator>& items) {
    const auto count = taken<std::size_t>();
    items.clear();
    if constexpr (Plain<T>) {
      const std::string_view bytes = next(count, sizeof(T));
      items.resize(count);
      if (count > 0) std::memcpy(items.data(), bytes.data(), bytes.size());
    } else {
      while (items.size() < count) items.push_back(taken<T>());
    }
  }

  template <class T>
  void take(std::span<const T>& items) {
    items = held<std::vector<T>>();
  }

  void take(std::string_view& text) { text = next(taken<std::size_t>()); }
  void take(std::string& text) { text = taken<std::string_view>(); }

  void take(Site& site) {
    site.file = keep(taken<std::string_view>()).c_str();
    take(site.line);
  }

  std::string_view rest_;
  std::vector<std::shared_ptr<const void>> held_;
};

/// For a value that owns all that it refers to.
template <class T>
std::string to_bytes(const T& value) {
  std::string bytes;
  Encoder encode(bytes);
  encode(value);
  return bytes;
}

template <class T>
T from_bytes(std::string_view bytes) {
  T value{};
  Decoder{bytes}(value);
  return value;
}

}  // namespace ranksim::real

/// In namespace ranksim::real: RANKSIM_FIELDS(Point, it.x, it.y).
#define RANKSIM_FIELDS(Struct, ...)              \
  template <>                                    \
  struct Fields<Struct> {                        \
    using Self = Struct;                         \
    template <class Archive>                     \
    static void of(Self& it, Archive& archive) { \
      archive(__VA_ARGS__);                      \
    }                                            \
  }
