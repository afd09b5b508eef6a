#include "syntax.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ptx.h"

namespace ptx {
namespace {

using std::string, std::string_view;

constexpr string_view kSpace = " \t\r\n";

std::vector<string> split(string_view text, string_view separators) {
  std::vector<string> words;
  for (size_t begin; (begin = text.find_first_not_of(separators)) != text.npos;) {
    text.remove_prefix(begin);
    words.emplace_back(text.substr(0, text.find_first_of(separators)));
    text.remove_prefix(words.back().size());
  }
  return words;
}

// Removes and returns what comes before the first of `ends`, which is removed too.
string_view take_until(string_view& text, string_view ends) {
  const string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

void skip_space(string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
}

// Such as `.shared .align 16 .b8 tile[4096]` or `.param .u64 .ptr .align 1 data`.
Variable parse_variable(string_view text) {
  const auto words = split(text, kSpace);
  const auto type = std::ranges::find_if(words, [](const string& word) {
    return word.size() > 2 && word[0] == '.' && std::isdigit(word[2]);
  });
  const int element = std::stoi(type->substr(2)) / 8;
  const auto declarator = split(words.back(), "[]");
  const int count = declarator.size() > 1 ? std::stoi(declarator[1]) : !words.back().ends_with(']');
  const auto align = std::find(words.begin(), type, ".align");
  return {declarator[0], align == type ? element : std::stoi(align[1]), element * count};
}

// Such as `.global .align 1 .b8 $str[3] = {104, 105};`, which leaves out the zeros at its end.
Texts::value_type parse_text(string_view line) {
  const Variable variable = parse_variable(take_until(line, "=;"));
  string text;
  for (const string& code : split(line, " {,};")) text += static_cast<char>(std::stoi(code));
  return {variable.name, text};
}

class BodyParser {
 public:
  explicit BodyParser(Entry& entry) : entry_(entry) {}

  // From the opening brace to the one that matches it.
  void parse(string_view text) {
    do {
      skip_space(text);
      if (text.starts_with("//")) {
        take_until(text, "\n");
      } else if (text[0] == '{') {
        scopes_.push_back({"#" + std::to_string(++scopes_opened_), {}});
        text.remove_prefix(1);
      } else if (text[0] == '}') {
        scopes_.pop_back();
        text.remove_prefix(1);
      } else if (const size_t end = text.find_first_of(" \t\n;"); text[end - 1] == ':') {
        entry_.labels[string(take_until(text, ":"))] = std::ssize(entry_.statements);
      } else if (text[0] == '.') {
        parse_directive(take_until(text, ";"));
      } else {
        parse_statement(take_until(text, ";"));
      }
    } while (!scopes_.empty());
  }

 private:
  struct Scope {
    string suffix;
    std::set<string> registers;
  };

  void parse_directive(string_view text) {
    if (text.starts_with(".shared")) return entry_.shared.push_back(parse_variable(text));
    if (text.starts_with(".pragma \"used_bytes_mask"))
      used_bytes_ = std::stoul(split(text, " ")[2], nullptr, 0);
    if (text.starts_with(".pragma")) return;
    if (text.starts_with(".local")) {
      entry_.locals = parse_variable(text);
      return;
    }
    if (!text.starts_with(".reg") && !text.starts_with(".param"))
      throw Fault("unknown instruction: " + string(text));
    for (const string& word : split(text, " \t\n,")) scopes_.back().registers.insert(word);
  }

  void parse_statement(string_view text) {
    Statement& statement = entry_.statements.emplace_back(string(text));
    statement.used_bytes = std::exchange(used_bytes_, ~0u);
    if (text[0] == '@') statement.guard = scoped(string(take_until(text, kSpace).substr(1)));
    skip_space(text);
    statement.opcode = split(take_until(text, kSpace), ".");
    for (skip_space(text); !text.empty(); skip_space(text)) {
      string_view words = text[0] == '{' || text[0] == '(' ? take_until(text, "})") : "";
      if (const string_view rest = take_until(text, ","); words.empty()) words = rest;
      Operand& operand = statement.operands.emplace_back(split(words, " \t\n{([],|+"));
      for (string& word : operand) word = scoped(word);
    }
  }

  string scoped(const string& word) const {
    if (word[0] == '!') return '!' + scoped(word.substr(1));
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (scope->registers.contains(word)) return "%" + word + scope->suffix;
    }
    return word;
  }

  Entry& entry_;
  std::vector<Scope> scopes_;
  int scopes_opened_ = 0;
  uint32_t used_bytes_ = ~0u;  // of the next statement
};

}  // namespace

Source::Source(string text) : text_(std::move(text)) {
  bool is_in_entry = false;
  int depth = 0;
  for (string_view rest = text_; !rest.empty();) {
    const string_view from_line = rest, line = take_until(rest, "\n");
    if (const size_t at = line.find(".entry "); at != line.npos) {
      string_view entry = from_line.substr(at + 7);
      const string name(take_until(entry, "("));
      entries_[name] = {entry, texts_.size() - 1};
      is_in_entry = true;
    } else if (line.starts_with(".version")) {
      texts_.emplace_back();
    } else if (line.starts_with(".global .align 1 .b8 ")) {
      texts_.back().insert(parse_text(line));
    } else if (!is_in_entry && line.find(".shared ") != line.npos) {
      shared_.push_back(parse_variable(line.substr(0, line.find(';'))));
    }
    depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
    if (depth == 0 && line.starts_with('}')) is_in_entry = false;
  }
}

Entry Source::parse(const string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw Fault("illegal launch: the binary has no PTX for this kernel");
  string_view text = found->second.text;
  Entry entry{.shared = shared_, .texts = texts_[found->second.module]};
  for (const string& parameter : split(take_until(text, ")"), ",")) {
    if (parameter.find(".param") != string::npos)
      entry.parameters.push_back(parse_variable(parameter));
  }
  const size_t body = text.find('{');
  const auto bounds = split(text.substr(0, body), " \t\n,");
  if (const auto most = std::ranges::find(bounds, ".maxntid"); most != bounds.end())
    entry.most_threads = std::stoi(most[1]);
  BodyParser(entry).parse(text.substr(body));
  return entry;
}

}  // namespace ptx
