"""What Tuwen is timed against: the same models in fp32, written the way its peers are."""
