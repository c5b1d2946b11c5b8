"""The whole job on scikit-learn's handwritten digits, with no set-up."""
