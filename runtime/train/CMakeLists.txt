ringside_library(train FOLDERS checkpoint weights USES report LINKS PkgConfig::xxhash)
