"""Starting a program with the agent, and what this machine allows."""
