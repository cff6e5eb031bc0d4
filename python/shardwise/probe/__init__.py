"""Measures collectives through torch.distributed, under a launcher."""
