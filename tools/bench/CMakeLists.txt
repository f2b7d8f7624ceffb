ringside_library(bench USES session)
