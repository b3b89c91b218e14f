"""The meter: a streaming proxy between every harness and its model."""
