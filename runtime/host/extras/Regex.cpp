// Regular expressions. A pattern is an attribute where the compiler knows it, and else an input.

#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"

#include <re2/re2.h>

namespace headrace::host {
namespace {

std::shared_ptr<const RE2> compile(const std::string &pattern) {
  auto regex = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!regex->ok())
    fail(Fault::Run, "the pattern '{}' is not valid: {}", pattern, regex->error());
  return regex;
}

std::vector<Tensor> replace(const Tensor &strings, const RE2 &regex, const std::string &rewrite,
                            bool everywhere) {
  return {mapStrings(strings, DType::String, [&](std::string text) {
    if (everywhere)
      RE2::GlobalReplace(&text, regex, rewrite);
    else
      RE2::Replace(&text, regex, rewrite);
    return text;
  })};
}

std::vector<Tensor> match(const Tensor &strings, const RE2 &regex) {
  return {mapStrings(strings, DType::Bool,
                     [&](const std::string &text) { return RE2::FullMatch(text, regex); })};
}

Kernel staticReplace(const Attributes &attributes) {
  return [regex = compile(attributes.text("pattern")), rewrite = attributes.text("rewrite"),
          everywhere = attributes.flag("replace_global")](const Call &call) {
    return replace(call[0], *regex, rewrite, everywhere);
  };
}

Kernel dynamicReplace(const Attributes &attributes) {
  return [everywhere = attributes.flag("replace_global")](const Call &call) {
    return replace(call[0], *compile(scalarOf<std::string>(call[1])),
                   scalarOf<std::string>(call[2]), everywhere);
  };
}

Kernel staticMatch(const Attributes &attributes) {
  return [regex = compile(attributes.text("pattern"))](const Call &call) {
    return match(call[0], *regex);
  };
}

std::vector<Tensor> dynamicMatch(const Call &call) {
  return match(call[0], *compile(scalarOf<std::string>(call[1])));
}

KernelDefs regexKernels() {
  return {
      {"StaticRegexReplace", staticReplace},
      {"RegexReplace", dynamicReplace},
      {"StaticRegexFullMatch", staticMatch},
      {"RegexFullMatch", always(dynamicMatch)},
  };
}

const KernelFamily family(regexKernels);

} // namespace
} // namespace headrace::host
