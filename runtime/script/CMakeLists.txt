ringside_library(script USES report)
