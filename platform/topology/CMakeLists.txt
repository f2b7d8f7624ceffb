ringside_library(topology FOLDERS machine machine/formats fabric placement
  USES base LINKS PkgConfig::hwloc PkgConfig::numa)
