"""Questions with a form and a deadline: gather and all_gather."""
