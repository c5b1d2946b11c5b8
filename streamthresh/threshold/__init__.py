"""Distances in, updates out. Nothing here reads a clock, a label or a key's name.

Inside this package a match is always *below* the threshold: similarities are negated on the way in and on
the way out, which is why the two directions mirror each other exactly.
"""
