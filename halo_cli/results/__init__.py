"""Work on saved runs: finding, listing, judging again and comparing them."""
