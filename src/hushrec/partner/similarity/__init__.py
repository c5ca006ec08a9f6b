"""The slides' schemes: encrypted ratings, weighted by the partner's similarities."""
