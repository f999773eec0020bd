"""The models that the paper compares itself with (Table 1) and adds type guidance to (Table 3)."""
