ringside_library(session FOLDERS watchdog USES launcher pipeline)
