ringside_library(predict USES collectives)
