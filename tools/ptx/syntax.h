// From PTX text to statements, with no idea of what they mean.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ptx {

// A parameter, or an array in shared memory.
struct Variable {
  std::string name;
  int alignment = 1;
  int bytes = 0;  // none for an array that the launch sizes
};

// One word, or the several of {a, b}, a|b or [base+offset].
using Operand = std::vector<std::string>;

struct Statement {
  std::string text;
  std::string guard;                // a predicate, perhaps after a !
  std::vector<std::string> opcode;  // cut at its dots
  std::vector<Operand> operands;
  uint32_t used_bytes = ~0u;  // a bit for each: nvcc says if a load also covers a struct's padding
};

// Arrays of bytes in global memory, by name.
using Texts = std::map<std::string, std::string>;

// A register or a call's parameter that an inner scope declares has been given a name of its own.
struct Entry {
  std::vector<Variable> parameters, shared;
  Variable locals;
  Texts texts;
  int most_threads = 1024;
  std::vector<Statement> statements;
  std::map<std::string, int> labels;
};

// The entries of any number of modules. Each is parsed only if it is asked for.
class Source {
 public:
  explicit Source(std::string text);
  Source(const Source&) = delete;

  Entry parse(const std::string& name) const;

 private:
  std::string text_;
  struct Unparsed {
    std::string_view text;
    size_t module;
  };

  std::map<std::string, Unparsed> entries_;
  std::vector<Texts> texts_;      // for each module, since their names recur
  std::vector<Variable> shared_;  // declared outside any entry
};

}  // namespace ptx
