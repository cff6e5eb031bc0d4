shardwise_library(base
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE PkgConfig::isal PkgConfig::zstd PkgConfig::archive PkgConfig::re2 Iconv::Iconv)
