"""What the child processes run: a module for each system measured, a function for each role."""
