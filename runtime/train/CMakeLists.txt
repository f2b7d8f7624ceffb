ringside_library(train FOLDERS checkpoint USES report LINKS PkgConfig::xxhash)
