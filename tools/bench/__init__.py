"""Native microbenchmarks and the code that runs them."""
