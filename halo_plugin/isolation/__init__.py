"""Keep a trial away from the user's real files and servers."""
