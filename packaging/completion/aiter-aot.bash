# shellcheck shell=bash
# Completion of aiter-aot for bash. The program knows the words; where it has none, files are taken.
_aiter_aot() {
  local line=${COMP_LINE:0:COMP_POINT} words word
  # COMP_WORDS would split gfx942:304 and --op=gemm in three.
  read -r -a words <<<"${line//[\"\']/}"
  [[ $line != *[[:space:]] ]] || words+=("")
  local kept=${words[-1]%"$2"} # bash replaces only what follows the last : or =
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    COMPREPLY+=("${word#"$kept"}")
  done < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _aiter_aot aiter-aot
