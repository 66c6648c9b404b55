"""One module a page. Each defines `render(view)` and runs nothing on import, so that no address bypasses the gate."""
