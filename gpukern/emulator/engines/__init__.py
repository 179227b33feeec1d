"""The engines that run the lane IR."""
