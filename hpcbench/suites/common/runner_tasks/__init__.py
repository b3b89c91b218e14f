"""What the formats whose tasks bring a runner have in common."""
