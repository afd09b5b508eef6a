// What the files in instructions/ use to give a statement its meaning. A statement is known only if
// every word of its opcode has been taken, so that no modifier is silently ignored.
#pragma once

#include <optional>

#include "program.h"

namespace ptx {

struct Type {
  enum Kind { bits, unsigned_, signed_, real, bfloat, predicate };

  Kind kind;
  int bytes;             // of one element
  bool is_pair = false;  // f16x2 and bf16x2

  bool is_real() const { return kind == real || kind == bfloat; }
};

// Gives names their registers, and variables their addresses.
class Symbols {
 public:
  Symbols(const Entry& entry, Program& program);

  Register find(const std::string& word);
  Register constant(uint64_t value);
  int label(const std::string& name) const { return entry_.labels.at(name); }

 private:
  std::optional<uint64_t> address_of(const std::string& name);

  const Entry& entry_;
  Program& program_;
  std::map<std::string, Register> registers_;
  std::map<std::string, uint64_t> addresses_;
};

class Decoder {
 public:
  struct Address {
    Register base;
    int64_t offset;
    bool is_constant;
  };

  struct Predicate {
    Register source;
    bool is_negated;
  };

  Decoder(const Statement& statement, Symbols& symbols, Program& program);

  Program& program;
  Instruction& instruction;

  const std::string& name() const { return statement_.opcode[0]; }
  bool take(std::string_view modifier);
  // The position of the one that it took.
  std::optional<int> take_one_of(std::initializer_list<std::string_view> modifiers);
  void require(std::string_view modifier);
  // The first that is left.
  Type take_type();
  // Without taking it.
  bool has_real_type() const;

  uint32_t used_bytes() const { return statement_.used_bytes; }
  int operand_count() const { return static_cast<int>(statement_.operands.size()); }
  const Operand& operand(int position) const { return statement_.operands.at(position); }
  Register source(int position, int part = 0);
  Register target(int position, int part = 0);
  Predicate predicate(int position) { return predicate(operand(position)[0]); }
  Address address(int position);
  int label(int position) const { return symbols_.label(operand(position)[0]); }

  [[noreturn]] void refuse() const;
  void finish() const;

 private:
  Predicate predicate(const std::string& word);

  const Statement& statement_;
  Symbols& symbols_;
  std::vector<std::string_view> modifiers_;
};

// Each returns whether the instruction is one of its own.
bool decode_integer(Decoder& decoder);
bool decode_real(Decoder& decoder);
bool decode_move(Decoder& decoder);
bool decode_memory(Decoder& decoder);
bool decode_control(Decoder& decoder);
bool decode_call(Decoder& decoder);

}  // namespace ptx
