# Completion for ringside, in bash, or in zsh after bashcompinit. The program itself lists the words that fit.
# shellcheck shell=bash

_ringside() {
  local before=("${COMP_WORDS[@]:1:COMP_CWORD-1}") word
  COMPREPLY=()
  if [[ " ${before[*]} " == *" -- "* ]]; then return; fi
  # The empty word at the end stands for the value of an option that still lacks one.
  for word in $("${COMP_WORDS[0]}" --complete "${COMP_WORDS[COMP_CWORD - 1]}" "${COMP_WORDS[COMP_CWORD]}" \
    "${before[@]}" '' 2>/dev/null); do
    COMPREPLY+=("$word")
  done
}

complete -o default -F _ringside ringside
