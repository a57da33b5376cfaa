"""crossnn compiles neural networks for Arm devices."""
