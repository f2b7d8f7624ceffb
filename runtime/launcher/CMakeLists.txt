ringside_library(launcher USES collectives)
