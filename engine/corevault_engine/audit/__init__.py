"""What the stores' operators could learn, judged from a sample of what they hold."""
