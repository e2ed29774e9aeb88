# Completion of aiter-aot for fish. The program knows the words; where it has none, files are taken.
function __aiter_aot_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l last (commandline --current-token --cut-at-cursor)
    set -e words[1]
    set -g __aiter_aot_words (aiter-aot __complete $words "$last" 2>/dev/null)
    set -q __aiter_aot_words[1]
end
complete --command aiter-aot --condition __aiter_aot_complete --no-files --arguments '$__aiter_aot_words'
