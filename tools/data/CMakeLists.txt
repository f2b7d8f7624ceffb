ringside_library(data USES pipeline)
