ringside_library(scale USES launcher)
