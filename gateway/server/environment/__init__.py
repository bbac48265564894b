"""The variables and trust files that make unmodified clients use and trust a gateway."""
