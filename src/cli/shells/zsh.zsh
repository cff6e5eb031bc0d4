#compdef shardwise
# Completes shardwise's commands, flags and values, and otherwise the names of files.
_shardwise() {
  local -a found
  found=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _shardwise ]]; then _shardwise; else compdef _shardwise shardwise; fi
