#include "decoder.h"

#include <algorithm>
#include <set>

#include "ptx.h"
#include "shared_memory.h"

namespace ptx {
namespace {

std::optional<Type> parse_type(std::string_view word) {
  static const std::map<std::string_view, Type> kTypes = {
      {"b8", {Type::bits, 1}},       {"b16", {Type::bits, 2}},
      {"b32", {Type::bits, 4}},      {"b64", {Type::bits, 8}},
      {"u8", {Type::unsigned_, 1}},  {"u16", {Type::unsigned_, 2}},
      {"u32", {Type::unsigned_, 4}}, {"u64", {Type::unsigned_, 8}},
      {"s8", {Type::signed_, 1}},    {"s16", {Type::signed_, 2}},
      {"s32", {Type::signed_, 4}},   {"s64", {Type::signed_, 8}},
      {"f16", {Type::real, 2}},      {"f16x2", {Type::real, 2, true}},
      {"bf16", {Type::bfloat, 2}},   {"bf16x2", {Type::bfloat, 2, true}},
      {"f32", {Type::real, 4}},      {"f64", {Type::real, 8}},
      {"pred", {Type::predicate, 1}}};
  const auto found = kTypes.find(word);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

// 0f and 0d start the bits of a float, in hexadecimal.
std::optional<uint64_t> parse_number(const std::string& word) {
  if (word == "WARP_SZ") return kLanes;
  if (word.size() > 2 && word[0] == '0' && std::string_view("fFdD").find(word[1]) != word.npos)
    return std::stoull(word.substr(2), nullptr, 16);
  if (std::isdigit(word[0]) || word[0] == '-') return std::stoull(word, nullptr, 0);
  return {};
}

std::optional<Presets::Kind> parse_special(const std::string& word) {
  static const std::map<std::string, Presets::Kind> kSpecials = {
      {"%tid", Presets::thread},
      {"%ntid", Presets::block_size},
      {"%ctaid", Presets::block},
      {"%nctaid", Presets::grid_size},
      {"%laneid", Presets::lane},
      {"%lanemask_lt", Presets::lanes_below},
      {"%lanemask_le", Presets::lanes_up_to}};
  const auto found = kSpecials.find(word.substr(0, word.find('.')));
  return found == kSpecials.end() ? std::nullopt : std::optional(found->second);
}

// nvcc numbers its own, and the parser those of inner scopes.
bool is_register(const std::string& word) {
  static const std::set<std::string> kPrefixes = {"%p", "%rs", "%r", "%rd", "%f", "%fd", "_"};
  return word.find('#') != word.npos ||
         kPrefixes.contains(word.substr(0, word.find_last_not_of("0123456789") + 1));
}

int place(int& end, const Variable& variable) {
  const int offset = (end + variable.alignment - 1) / variable.alignment * variable.alignment;
  end = offset + variable.bytes;
  return offset;
}

}  // namespace

Symbols::Symbols(const Entry& entry, Program& program) : entry_(entry), program_(program) {
  for (const Variable& parameter : entry.parameters) {
    const int offset = place(program.parameter_bytes, parameter);
    program.parameters.push_back({offset, parameter.bytes});
    addresses_[parameter.name] = offset;
  }
}

Register Symbols::constant(uint64_t value) {
  const auto [found, is_new] = program_.presets.constants.emplace(value, program_.registers);
  program_.registers += is_new;
  return found->second;
}

Register Symbols::find(const std::string& word) {
  if (const auto known = registers_.find(word); known != registers_.end()) return known->second;
  if (const auto number = parse_number(word)) return constant(*number);
  if (const auto address = address_of(word)) return constant(*address);
  if (const auto kind = parse_special(word)) {
    program_.presets.specials.push_back({program_.registers, *kind, word.back() - 'x'});
  } else if (!is_register(word)) {
    throw Fault("unknown instruction: nothing is called " + word);
  }
  return registers_[word] = program_.registers++;
}

// Shared memory goes only to the variables that the kernel names.
std::optional<uint64_t> Symbols::address_of(const std::string& name) {
  if (const auto known = addresses_.find(name); known != addresses_.end()) return known->second;
  if (name == entry_.locals.name) return 0;
  if (const auto text = entry_.texts.find(name); text != entry_.texts.end())
    return reinterpret_cast<uint64_t>(program_.texts.emplace_back(text->second).c_str());
  const auto variable = std::ranges::find(entry_.shared, name, &Variable::name);
  if (variable == entry_.shared.end()) return {};
  return addresses_[name] = variable->bytes == 0 ? SharedMemory::kDynamicStart
                                                 : place(program_.static_shared_bytes, *variable);
}

Decoder::Decoder(const Statement& statement, Symbols& symbols, Program& program)
    : program(program),
      instruction(program.instructions.emplace_back()),
      statement_(statement),
      symbols_(symbols),
      modifiers_(statement.opcode.begin() + 1, statement.opcode.end()) {
  instruction.text = statement.text;
  if (statement.guard.empty()) return;
  const Predicate guard = predicate(statement.guard);
  instruction.guard = guard.source;
  instruction.guard_is_negated = guard.is_negated;
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<int> Decoder::take_one_of(std::initializer_list<std::string_view> modifiers) {
  for (int position = 0; const std::string_view modifier : modifiers) {
    if (take(modifier)) return position;
    ++position;
  }
  return {};
}

void Decoder::require(std::string_view modifier) {
  if (!take(modifier)) refuse();
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = parse_type(modifier)) {
      take(modifier);
      return *type;
    }
  }
  refuse();
}

bool Decoder::has_real_type() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    const auto type = parse_type(modifier);
    return type && type->is_real();
  });
}

Register Decoder::source(int position, int part) {
  return instruction.reads.emplace_back(symbols_.find(operand(position).at(part)));
}

Register Decoder::target(int position, int part) {
  return instruction.writes.emplace_back(symbols_.find(operand(position).at(part)));
}

Decoder::Predicate Decoder::predicate(const std::string& word) {
  const bool is_negated = word[0] == '!';
  return {instruction.reads.emplace_back(symbols_.find(word.substr(is_negated))), is_negated};
}

Decoder::Address Decoder::address(int position) {
  const Operand& words = operand(position);
  return {source(position), words.size() > 1 ? std::stoll(words[1], nullptr, 0) : 0,
          !is_register(words[0])};
}

void Decoder::refuse() const {
  throw Fault("unknown instruction: " + statement_.text);
}

void Decoder::finish() const {
  if (!modifiers_.empty()) refuse();
}

Program decode(const Entry& entry) {
  Program program{.local_bytes = entry.locals.bytes, .most_threads = entry.most_threads};
  Symbols symbols(entry, program);
  for (const Statement& statement : entry.statements) {
    Decoder decoder(statement, symbols, program);
    const auto arithmetic = decoder.has_real_type() ? decode_real : decode_integer;
    if (!decode_call(decoder) && !decode_move(decoder) && !decode_memory(decoder) &&
        !decode_control(decoder) && !arithmetic(decoder))
      decoder.refuse();
    decoder.finish();
  }
  return program;
}

}  // namespace ptx
