"""The typed result of each verb. Tables, JSON and HTML are all rendered from these."""
