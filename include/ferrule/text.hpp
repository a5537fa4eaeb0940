#pragma once

#include <string>
#include <string_view>

namespace ferrule {

/// `text` made safe for a terminal: control characters and bytes that are not UTF-8 become `\xNN`.
/// Names in a model are arbitrary bytes; error messages already hold them in this form.
std::string printable(std::string_view text);

}  // namespace ferrule
