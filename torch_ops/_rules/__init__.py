"""What PyTorch registers only from Python. Each rule is chosen by an operator's record."""
