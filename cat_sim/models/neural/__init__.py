"""What ICDM and the baselines share. Only `training`, `networks` and `graphs` import torch."""
