shardwise_library(collective PUBLIC shardwise_codec PRIVATE fmt::fmt)
