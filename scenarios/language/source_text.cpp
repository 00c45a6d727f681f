#include "scenarios/language/source_text.hpp"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <span>

#include "scenarios/language/node.hpp"

namespace ranksim::scenarios {
namespace {

Site end_of(std::string_view text, const char* file) {
  return {file, static_cast<int>(std::ranges::count(text, '\n')) + 1};
}

/// ICU tells the encoding, by the byte-order mark or by the zeros around the letters.
std::string encoding_of(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), bytes.data(), static_cast<std::int32_t>(bytes.size()),
                 &status);
  // Any zero makes it suspect UTF-16, but in YAML only one in the first letter is evidence.
  const int doubtful = bytes.substr(0, 2).find('\0') == std::string_view::npos ? 25 : 10;
  std::int32_t count = 0;
  const UCharsetMatch* const* const matches =
      ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* const match : std::span(matches, static_cast<std::size_t>(count))) {
    // Its other guesses come from the frequencies of letters, which YAML does not have.
    std::string name = ucsdet_getName(match, &status);
    if (name.starts_with("UTF-") && ucsdet_getConfidence(match, &status) > doubtful) return name;
  }
  return "UTF-8";
}

/// Narrow text keeps its bytes, so a comment in Latin-1 does no harm, and no name is changed.
std::string narrowed(std::string_view bytes, const char* file) {
  const std::string encoding = encoding_of(bytes);
  if (encoding == "UTF-8") return std::string(bytes);
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(encoding.c_str(), &status));
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                      &status);
  const auto size = static_cast<std::int32_t>(bytes.size());
  std::u16string units(bytes.size(), u'\0');
  const std::int32_t length =
      ucnv_toUChars(converter.getAlias(), units.data(), size, bytes.data(), size, &status);
  std::string text;
  icu::UnicodeString(false, units.data(), length).toUTF8String(text);
  if (U_FAILURE(status))
    refuse(end_of(text, file), "the file begins as {}, but is not", encoding.substr(0, 6));
  return text;
}

}  // namespace

std::string decode_source(std::string_view raw, const char* file) {
  if (raw.size() > source_bytes_max)
    refuse({file, 1}, "the scenario is over the limit of {} MiB", source_bytes_max >> 20U);
  const std::string narrow = narrowed(raw, file);
  constexpr std::string_view mark = "\uFEFF";
  std::string_view bytes = narrow;
  while (bytes.starts_with(mark)) bytes.remove_prefix(mark.size());
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    if (bytes.substr(index).starts_with("\r\n")) continue;
    const char letter = bytes[index] == '\r' ? '\n' : bytes[index];
    // yaml-cpp would take one of them for the end of the file, and drop the rest.
    if (static_cast<unsigned char>(letter) < ' ' && letter != '\n' && letter != '\t') {
      refuse(end_of(text, file), "expected text, got the control character 0x{:02x}",
             static_cast<int>(letter));
    }
    text += letter;
  }
  return text;
}

std::string join_surrogate_escapes(std::string text) {
  const std::size_t start = text.find_first_not_of(" \t\n");
  if (start == std::string::npos || text[start] != '{') return text;
  std::string joined;
  for (std::string_view rest = text; !rest.empty();) {
    constexpr std::size_t pair_length = 12;
    std::size_t length = rest.starts_with("\\\\") ? 2 : 1;
    const icu::UnicodeString letter =
        rest.starts_with("\\u")
            ? icu::UnicodeString::fromUTF8(rest.substr(0, pair_length)).unescape()
            : icu::UnicodeString();
    if (letter.length() == 2 && letter.countChar32() == 1) {
      letter.toUTF8String(joined);
      length = pair_length;
    } else {
      joined += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  return joined;
}

}  // namespace ranksim::scenarios
