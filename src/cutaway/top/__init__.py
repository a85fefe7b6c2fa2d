"""`cutaway top`: the views, live in a terminal."""
