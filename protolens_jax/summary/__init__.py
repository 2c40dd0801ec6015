"""What many texts say: themes, their changes, and subjects that are new. Each is a grouping of the table of matches."""
