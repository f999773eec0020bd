"""Adaptations, to frozen CLIP features, of the three models that the paper's Table 3 adds type guidance to."""
