"""The model families. `contract` says what each offers, and `registry` lists them."""
