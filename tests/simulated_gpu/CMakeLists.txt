add_library(census_kernels MODULE census.cu)
use_simulated_gpu(census_kernels)
