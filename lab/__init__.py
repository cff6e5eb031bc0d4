"""Real PyTorch on CPU, on make-believe nodes with slow links. docs/lab.md is the manual."""
