"""The engines that crossnn is compared with: installing them, running them, and their recorded figures."""
