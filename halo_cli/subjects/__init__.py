"""The things under test. Each kind runs its own trials and audits them."""
