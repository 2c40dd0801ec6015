"""What many texts say: subjects, themes and their changes. Each is a grouping of the table of matches."""
