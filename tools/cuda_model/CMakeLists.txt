add_library(stock_pools MODULE stock.cu)
target_compile_options(stock_pools PRIVATE ${cuda_rounding})
use_simulated_gpu(stock_pools)
