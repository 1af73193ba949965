# bash completion for meminspect. The program itself says what may come next.

_meminspect() {
    local current=${COMP_WORDS[COMP_CWORD]} word words=() pids files=()
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        case $word in
        :files)
            compopt -o filenames 2>/dev/null
            mapfile -t files < <(compgen -f -- "$current")
            ;;
        :pids)
            pids=(/proc/[0-9]*)
            words+=("${pids[@]#/proc/}")
            ;;
        :command*)
            if declare -F _command_offset >/dev/null; then
                _command_offset $((${word#* } + 1))
            else
                mapfile -t COMPREPLY < <(compgen -c -f -- "$current")
            fi
            return
            ;;
        *) words+=("$word") ;;
        esac
    done < <("${1/#\~\//$HOME/}" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    mapfile -t COMPREPLY < <(compgen -W "${words[*]}" -- "$current")
    COMPREPLY+=("${files[@]}")
}

complete -F _meminspect meminspect
