"""From files to Records, with an account of every row."""
