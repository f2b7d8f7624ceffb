ringside_library(doctor USES launcher)
