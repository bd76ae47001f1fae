"""The parts of training a network. Only `descent` and `batches` need PyTorch."""
