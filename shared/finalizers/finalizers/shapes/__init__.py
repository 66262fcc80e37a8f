"""Operators of other shapes: a kind that is not ours, a cloud API, an existing kopf operator."""
