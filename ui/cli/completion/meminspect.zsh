#compdef meminspect
# The program itself says what may come next.

local line
local -a described
local -i before=$compstate[nmatches]

for line in ${(f)"$(${(Q)words[1]/#\~\//$HOME/} complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"}; do
    case $line in
    :files) _files ;;
    :pids) _pids ;;
    :command*)
        local -i skipped=$((${line#* } + 1))
        shift skipped words
        ((CURRENT -= skipped))
        _normal
        return
        ;;
    *) described+=("${${line%$'\t'}/$'\t'/:}") ;;
    esac
done
(($#described)) && _describe meminspect described
((compstate[nmatches] > before))
