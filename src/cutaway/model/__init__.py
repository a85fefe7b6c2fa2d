"""What a profile is: its tables, measures and units. Imports nothing else of Cutaway."""
