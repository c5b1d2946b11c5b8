"""Clients of Apache Kafka. Nothing here loads JAX or river."""
