"""What each kind of store holds, row by row, and how an older store is brought up to date."""
