#pragma once

#define TORCH_OPS_API __attribute__((visibility("default")))
