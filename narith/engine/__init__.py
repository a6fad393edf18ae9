"""Fast training steps: the same numbers as a plain PyTorch loop, in less time."""
