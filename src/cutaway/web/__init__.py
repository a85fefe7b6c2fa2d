"""The viewer: the views in a browser, from a local server or from one file."""
