# Completes shardwise's commands, flags and values, and otherwise the names of files.
_shardwise() {
  local words=() word
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do [ "$word" = = ] || words+=("$word"); done
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" __complete "${words[@]}" "$2" 2>/dev/null)
}
complete -o default -F _shardwise shardwise
