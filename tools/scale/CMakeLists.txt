ringside_library(scale USES report)
