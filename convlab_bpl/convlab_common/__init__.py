"""Code shared by the ConvLab-2 and ConvLab-3 adapters. It imports neither framework."""
