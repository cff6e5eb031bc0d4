# Completes shardwise's commands, flags and values, and otherwise the names of files.
function __shardwise_candidates
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token)
    $words[1] __complete $words[2..] "$typed" 2>/dev/null | string match --regex '.+'
end
complete --command shardwise --condition '__shardwise_candidates >/dev/null' --no-files --arguments '(__shardwise_candidates)'
