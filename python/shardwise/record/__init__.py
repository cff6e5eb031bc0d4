"""Saves what a diagnosis needs from a running job. Nothing here may stop the training."""
