"""What every kind of subject shares."""
