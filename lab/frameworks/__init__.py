"""Ordinary scripts for other frameworks, which know nothing of shardwise."""
