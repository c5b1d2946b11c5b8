"""Each part of the product beside its baseline, in one run."""
