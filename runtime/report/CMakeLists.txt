ringside_library(report USES session)
