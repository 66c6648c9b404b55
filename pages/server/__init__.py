"""The server around the pages: the access gate, navigation and warming up."""
