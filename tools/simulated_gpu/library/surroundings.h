#pragma once

namespace tests {

// If a test has planted one that comes as a kernel's call begins.
void make_planted_mistake();

}  // namespace tests
