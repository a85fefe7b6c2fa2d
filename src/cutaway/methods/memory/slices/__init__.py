"""Memory in a store, where each slice says what was live at its end."""
