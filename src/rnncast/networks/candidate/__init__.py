"""The network that ships with the package: what it reads, its layers, and how it was trained."""
