# cmake -DPROGRAM=... -DPAGE=... -DVERSION=... -P ManPage.cmake
# Makes the man page from the program's own model of its commands, so that the page and the help cannot differ.

# Adds a command's section, and then those of the commands below it.
function(add_section title)
  execute_process(COMMAND ${PROGRAM} --man-section ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  file(APPEND ${PAGE} ".SH ${title}\n${text}")
  execute_process(COMMAND ${PROGRAM} --complete "" "" ${ARGN} OUTPUT_VARIABLE commands
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" commands "${commands}")
  foreach(command IN LISTS commands)
    string(JOIN " " words ${ARGN} ${command})
    string(TOUPPER "${words}" words)
    add_section("${words}" ${ARGN} ${command})
  endforeach()
endfunction()

file(WRITE ${PAGE} ".TH RINGSIDE 1 \"\" \"ringside ${VERSION}\"\n.SH NAME\nringside \\- distributed training runtime\n")
add_section(DESCRIPTION)
file(APPEND ${PAGE} ".SH EXIT STATUS\n0 for success, 1 for a failure or for problems found, 2 for wrong usage or bad input.\n"
  ".SH ENVIRONMENT\n"
  ".TP\nRINGSIDE_DEVICE\nauto, cpu or cuda.\n"
  ".TP\nRINGSIDE_MACHINE, RINGSIDE_FABRIC\nFiles that describe this host, and the cluster's switches.\n"
  ".TP\nRINGSIDE_OVERRIDE\nSettings that win over a program's own, such as bucket=4194304,workers=2.\n"
  ".TP\nCUDA_VISIBLE_DEVICES\nThe GPUs that ranks may take, in order.\n"
  ".TP\nNO_COLOR\nProgress comes as plain lines.\n"
  ".SH FILES\n.TP\n~/.config/ringside/machine\\-HOST.json\nWhat ringside probe has measured.\n"
  ".SH SEE ALSO\nThe manual in share/doc/ringside, and\n.BR mpirun (1).\n")
