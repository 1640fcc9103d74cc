"""Column contracts: an asset of type `kafka.topic`, enforced on records."""
