"""What the Ignite engines need: datasets, batches, handlers and hardware settings."""
