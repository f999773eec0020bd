"""What every part uses: errors, the console, the hardware and the recipe of the features."""
