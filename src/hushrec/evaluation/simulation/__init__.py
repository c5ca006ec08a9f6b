"""Playing every device and server of a training."""
