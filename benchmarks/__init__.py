"""`make bench`: qtgvqa beside plain yardsticks, as ratios from one run. docs/performance.md has the method."""
