"""Record a value as it crosses a site, and withhold it if the site is cut."""
