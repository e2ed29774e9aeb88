#compdef aiter-aot
# Completion of aiter-aot for zsh. The program knows the words; where it has none, files are taken.
_aiter-aot() {
  local -a lines
  lines=(${(f)"$(${~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  if (($#lines == 0)); then
    compset -P '--*='
    _files
    return
  fi
  lines=("${(@)lines//:/\\:}")
  lines=("${(@)lines/$'\t'/:}")
  _describe aiter-aot lines
}

# From a folder in fpath, this file is the function. Sourced, it only defines it.
if [[ $funcstack[1] == _aiter-aot && $zsh_eval_context[-1] == loadautofunc ]]; then
  _aiter-aot "$@"
else
  compdef _aiter-aot aiter-aot
fi
