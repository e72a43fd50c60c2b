"""What the codec and the mask check write their compiled loops with."""
