// Strict reading of a JSON object: a wrong type, a value out of range and an unknown key are errors
// that say where they are.
#pragma once

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <tuple>

namespace submeter::sim {

using Json = nlohmann::json;

// Refuses a key that appears twice, of which the parser would keep the last without a word.
inline Json parse_json(const std::string& text) {
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int, Json::parse_event_t event, Json& value) {
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(value.get<std::string>()).second) {
      throw std::runtime_error("the key " + value.dump() + " appears twice in one object");
    }
    // This pass keeps no object: with a callback, the parser is quadratic in those that an array keeps.
    return event != Json::parse_event_t::object_end;
  };
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw std::runtime_error("the text is UTF-16; save it as UTF-8");
  }
  try {
    std::ignore = Json::parse(text, check, true, /*ignore_comments=*/true);
    return Json::parse(text, nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string what = error.what();
    throw std::runtime_error("not valid JSON:" + what.substr(what.find(']') + 1));
  }
}

class Fields {
 public:
  // `path` is empty for the top level.
  Fields(const Json& object, std::string path, std::initializer_list<std::string> keys)
      : object_(object), path_(std::move(path)) {
    const std::string place = path_.empty() ? "the scenario" : path_;
    if (!object.is_object()) throw std::runtime_error(place + " must be an object, not " + brief(object));
    for (const auto& item : object.items()) {
      if (std::find(keys.begin(), keys.end(), item.key()) != keys.end()) continue;
      std::string message = place + " has the unknown key " + Json(item.key()).dump() + "; its keys are";
      for (const std::string& key : keys) message.append(" ").append(key);
      throw std::runtime_error(message);
    }
  }

  bool has(const char* key) const { return object_.contains(key); }
  const Json& at(const char* key) const { return object_.at(key); }
  std::string path(const char* key) const { return path_.empty() ? key : path_ + "." + key; }
  std::string path(const char* key, std::size_t i) const { return path(key) + "[" + std::to_string(i) + "]"; }

  [[noreturn]] void refuse(const char* key, const std::string& expected) const {
    throw std::runtime_error(path(key) + " must be " + expected +
                             (has(key) ? ", not " + brief(at(key)) : ", but is missing"));
  }

  // A `fallback` outside the range makes the key a required one.
  template <class T>
  T number(const char* key, T fallback, std::int64_t lowest, std::int64_t highest) const {
    const double value = !has(key)             ? static_cast<double>(fallback)
                         : at(key).is_number() ? at(key).get<double>()
                                               : NAN;
    const bool in_range = value >= static_cast<double>(lowest) && value <= static_cast<double>(highest);
    if (!in_range || (std::is_integral_v<T> && value != std::floor(value))) {
      refuse(key, std::string(std::is_integral_v<T> ? "a whole number" : "a number") + " from " +
                      std::to_string(lowest) + " to " + std::to_string(highest));
    }
    return static_cast<T>(value);
  }

  bool flag(const char* key, bool fallback) const {
    if (has(key) && !at(key).is_boolean()) refuse(key, "true or false");
    return has(key) ? at(key).get<bool>() : fallback;
  }

  std::string text(const char* key, const std::string& fallback) const {
    if (has(key) && !at(key).is_string()) refuse(key, "a string");
    return has(key) ? at(key).get<std::string>() : fallback;
  }

  const Json& array(const char* key) const {
    static const Json empty = Json::array();
    if (has(key) && !at(key).is_array()) refuse(key, "an array");
    return has(key) ? at(key) : empty;
  }

  std::vector<std::string> texts(const char* key) const {
    std::vector<std::string> all;
    for (const Json& item : array(key)) {
      if (!item.is_string()) refuse(key, "an array of strings");
      all.push_back(item.get<std::string>());
    }
    return all;
  }

 private:
  static std::string brief(const Json& value) {
    const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
    return text.size() > 60 ? text.substr(0, 60) + "..." : text;
  }

  const Json& object_;
  std::string path_;
};

}  // namespace submeter::sim
